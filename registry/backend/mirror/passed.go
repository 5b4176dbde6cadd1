package mirror

import (
	"maps"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/follow"
)

// passedWrites remembers what the server does not of the writes that went through the mirror.
type passedWrites struct {
	mu            sync.Mutex
	registrations map[registry.Key]passage
	overrides     map[registry.Key]*passedOverride
}

// passage says who sent a registration.
type passage struct {
	from string
	at   time.Time
}

func (p *passedWrites) noteRegistration(key registry.Key, from string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.registrations[key] = passage{from, time.Now()}
}

// forgetRegistrations drops those of instances that have long gone.
func (p *passedWrites) forgetRegistrations(copied *registry.Registry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.registrations, func(key registry.Key, passed passage) bool {
		return time.Since(passed.at) > follow.KeepFor && copied.Registered(key) == nil
	})
}

// amend is follow.Owner's.
func (p *passedWrites) amend(key registry.Key, override registry.Status, origin registry.Origin, returning bool) (registry.Status, registry.Origin) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if passed, known := p.registrations[key]; known {
		origin.Addr = passed.from
	}
	return p.overrideToShow(key, override, returning), origin
}
