package xds

import "sync"

// senders queues the streams that have been woken, and sends for them in that order. A push to hundreds of proxies
// then takes a few goroutines, whose stacks stay in the processor's cache.
//
// A send can block for as long as a client likes. So while streams are queued, a spare goroutine is always waiting
// for a core, and takes over when a sender blocks.
type senders struct {
	mu          sync.Mutex
	first, last *stream
	hasSpare    bool
}

func (s *senders) add(st *stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.first == nil {
		s.first = st
	} else {
		s.last.nextQueued = st
	}
	s.last = st
	s.keepSpare()
}

func (s *senders) keepSpare() {
	if !s.hasSpare {
		s.hasSpare = true
		go s.sendQueued()
	}
}

func (s *senders) sendQueued() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hasSpare = false
	for s.first != nil {
		st := s.first
		if s.first, st.nextQueued = st.nextQueued, nil; s.first == nil {
			s.last = nil
		} else {
			s.keepSpare()
		}
		s.mu.Unlock()
		st.send()
		s.mu.Lock()
	}
}
