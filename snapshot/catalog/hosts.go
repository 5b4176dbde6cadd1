package catalog

import (
	"encoding/json"
	"maps"
	"net/netip"
	"time"
)

// rememberFor is how long a recalled address waits for its instance to register again.
const rememberFor = 15 * time.Minute

type answers map[string][]netip.Addr

// OnHostsChange sets what is called, and must not block, when Hosts has a new answer.
func (c *Catalog) OnHostsChange(notify func()) {
	c.resolver.mu.Lock()
	defer c.resolver.mu.Unlock()
	c.resolver.unsaved = notify
}

// Hosts returns each host name's last good addresses for RecallHosts, or nil if there are none.
func (c *Catalog) Hosts() []byte {
	r, known := c.resolver, answers{}
	r.mu.Lock()
	maps.Copy(known, r.remembered)
	for name, h := range r.hosts {
		if len(h.ips) > 0 {
			known[name] = h.ips
		}
	}
	r.mu.Unlock()
	if len(known) == 0 {
		return nil
	}
	text, _ := json.Marshal(known) // addresses cannot fail
	return text
}

// RecallHosts gives each name that has no answer the addresses that an earlier run had. Without them, a node that
// restarts while DNS is down would replace its proxies' good endpoints with none.
func (c *Catalog) RecallHosts(text []byte) error {
	var recalled answers
	if err := json.Unmarshal(text, &recalled); err != nil {
		return err
	}
	r := c.resolver
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, h := range r.hosts {
		if ips := recalled[name]; len(h.ips) == 0 && len(ips) > 0 {
			r.assign(h, ips)
		}
		delete(recalled, name)
	}
	r.remembered = recalled
	time.AfterFunc(rememberFor, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.remembered = nil
	})
	return nil
}
