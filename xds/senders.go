package xds

import (
	"runtime"
	"sync"
)

// mostResting is a sender for each core, and one to be summoned.
var mostResting = runtime.GOMAXPROCS(0) + 1

// senders gives turns to the streams that may have something to send, in the order in which they woke. One goroutine
// that serves many streams is much cheaper than one for each, whose stacks would be cold.
//
// A turn can block for as long as a client likes. So a sender that leaves streams waiting first summons another,
// which runs when a core is free or the first has blocked.
type senders struct {
	stopping <-chan struct{}
	// summons reaches a sender that rests.
	summons chan struct{}

	mu          sync.Mutex
	first, last *stream
	summoned    bool
	resting     int
}

func newSenders(stopping <-chan struct{}) *senders {
	return &senders{stopping: stopping, summons: make(chan struct{}, 1)}
}

func (s *senders) add(st *stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.first == nil {
		s.first = st
	} else {
		s.last.nextInLine = st
	}
	s.last = st
	s.summon()
}

func (s *senders) summon() {
	switch {
	case s.summoned:
	case s.resting > 0:
		s.resting--
		s.summons <- struct{}{}
	default:
		go s.work()
	}
	s.summoned = true
}

func (s *senders) work() {
	for s.serveLine() {
		select {
		case <-s.summons:
		case <-s.stopping:
			return
		}
	}
}

// serveLine answers a summons. It reports whether to rest until the next, which spares that one a new stack.
func (s *senders) serveLine() (rest bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.summoned = false
	for st := s.first; st != nil; st = s.first {
		if s.first, st.nextInLine = st.nextInLine, nil; s.first == nil {
			s.last = nil
		} else {
			s.summon()
		}
		s.mu.Unlock()
		if again := st.takeTurn(); again {
			s.add(st)
		}
		s.mu.Lock()
	}
	if s.resting == mostResting {
		return false
	}
	s.resting++
	return true
}
