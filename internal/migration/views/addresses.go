package views

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

const (
	lookupTimeout     = 2 * time.Second
	concurrentLookups = 32
)

// addressCheck describes the UP instances that a sidecar would, or might, look for somewhere else than callers do.
type addressCheck struct{ disagree, unknown []string }

func (c addressCheck) refusal() string {
	if len(c.disagree) == 0 {
		return ""
	}
	return "callers dial hostName and a sidecar dials ipAddr, which disagree for " + words.Examples(c.disagree) +
		"; correct them, or give the service address: host-name"
}

func (m *Manager) checkAddresses(ctx context.Context, a assessment) (check addressCheck) {
	if !a.byIPAddr {
		return check
	}
	type pair struct {
		*registry.Entry
		named, declared address.Host
	}
	var pairs []pair
	hosts := map[address.Host]bool{}
	for _, member := range a.members {
		named, errName := address.ParseHost(member.HostName)
		declared, errIP := address.ParseHost(member.IPAddr)
		if member.Status == registry.Up && errName == nil && errIP == nil && named != declared {
			pairs = append(pairs, pair{member, named, declared})
			hosts[named], hosts[declared] = true, true
		}
	}
	resolved := m.resolve(ctx, hosts)
	for _, p := range pairs {
		named, declared := resolved[p.named], resolved[p.declared]
		description := fmt.Sprintf("%s (hostName %s, ipAddr %s)", p.Key, p.named, p.declared)
		if len(named) == 0 || len(declared) == 0 {
			check.unknown = append(check.unknown, description)
		} else if !slices.ContainsFunc(named, func(ip netip.Addr) bool { return slices.Contains(declared, ip) }) {
			check.disagree = append(check.disagree, description)
		}
	}
	return check
}

// resolve leaves out the names that have no answer within lookupTimeout.
func (m *Manager) resolve(ctx context.Context, hosts map[address.Host]bool) map[address.Host][]netip.Addr {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var mu sync.Mutex
	var lookups errgroup.Group
	lookups.SetLimit(concurrentLookups)
	resolved := map[address.Host][]netip.Addr{}
	for host := range hosts {
		lookups.Go(func() error {
			ips := []netip.Addr{host.IP}
			if host.Name != "" {
				ips, _ = m.opts.Lookup(ctx, "ip", host.Name) // a failure shows as no address
			}
			mu.Lock()
			defer mu.Unlock()
			for _, ip := range ips {
				resolved[host] = append(resolved[host], ip.Unmap())
			}
			return nil
		})
	}
	_ = lookups.Wait() // none fails
	return resolved
}
