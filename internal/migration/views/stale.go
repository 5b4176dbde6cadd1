package views

import (
	"sync"

	"github.com/rollcall-mesh/rollcall/registry"
)

// staleServices collects the services whose instances have changed, while anyone takes them.
type staleServices struct {
	mu    sync.Mutex
	names map[string]bool
}

func (s *staleServices) note(event registry.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range [...]*registry.Entry{event.Before, event.After} {
		if entry != nil && s.names != nil {
			for _, service := range entry.Services {
				s.names[service] = true
			}
		}
	}
}

// take returns those collected so far, and says whether to go on collecting.
func (s *staleServices) take(goOn bool) map[string]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	names := s.names
	if s.names = nil; goOn {
		s.names = map[string]bool{}
	}
	return names
}
