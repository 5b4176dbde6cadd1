package catalog

import (
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// securingTime is how long proxies are given to take a cluster with new TLS settings into use.
const securingTime = 2 * time.Second

// startSecuring notices that a service's clusters have just gained TLS settings, which its suspects could hold up.
func (b batch) startSecuring(s *service, before snapshot.Service) {
	gained := s.TLS && !before.TLS || s.Identities != "" && s.Identities != before.Identities
	if gained && before.Policy != nil && slices.ContainsFunc(s.candidates(), (*snapshot.Candidate).IsChecked) {
		s.Securing, b.securing[s.Name] = true, time.Now()
	}
}

func (c *Catalog) endSecuring() {
	c.mu.Lock()
	defer c.mu.Unlock()
	b, now := c.newBatch(), time.Now()
	for name, since := range c.securing {
		if now.Sub(since) < securingTime {
			continue
		}
		delete(c.securing, name)
		if s := c.services[name]; s != nil {
			b.touch(name, now)
			s.Securing = false
		}
	}
	b.publish()
}
