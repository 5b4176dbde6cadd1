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
	for summoned := true; ; {
		st, mayRest := s.next(summoned)
		if summoned = st == nil; st != nil {
			if st.takeTurn() {
				s.add(st)
			}
			continue
		}
		if !mayRest {
			return
		}
		select {
		case <-s.summons:
		case <-s.stopping:
			return
		}
	}
}

// next takes a stream from the line. Without one, it says whether to rest, which spares the next summons a new stack.
func (s *senders) next(answersSummons bool) (st *stream, mayRest bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.summoned = s.summoned && !answersSummons
	if st = s.first; st == nil {
		if mayRest = s.resting < mostResting; mayRest {
			s.resting++
		}
		return nil, mayRest
	}
	if s.first, st.nextInLine = st.nextInLine, nil; s.first == nil {
		s.last = nil
	} else {
		s.summon()
	}
	return st, false
}
