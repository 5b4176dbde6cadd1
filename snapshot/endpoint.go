package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/rollcall-mesh/rollcall/snapshot/address"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// Endpoint is a Candidate that gets traffic.
type Endpoint struct {
	*Candidate
	IP netip.Addr
}

// Addr is where HTTP requests go.
func (e Endpoint) Addr() netip.AddrPort { return netip.AddrPortFrom(e.IP, e.Port) }

// Surroundings is what choosing endpoints needs to know beyond one service.
type Surroundings interface {
	// Lookup returns a host name's last known addresses, best first, and at least one. It does not wait.
	Lookup(name string) ([]netip.Addr, error)
	// Successor returns an instance that Displaces c at the host, or nil.
	Successor(c *Candidate, host address.Host) *Candidate
}

// Endpoints chooses the candidates that get traffic, sorted by address, and gives the reason for each of the rest.
func (s Service) Endpoints(candidates []*Candidate, around Surroundings) ([]Endpoint, map[*Candidate]error) {
	endpoints := make([]Endpoint, 0, len(candidates))
	skipped := map[*Candidate]error{}
	for _, c := range candidates {
		var err error
		if endpoints, err = s.appendEndpoints(endpoints, c, around); err != nil {
			skipped[c] = err
		}
	}
	slices.SortFunc(endpoints, func(a, b Endpoint) int {
		if order := a.Addr().Compare(b.Addr()); order != 0 {
			return order
		}
		return cmp.Or(s.nearerRegion(a, b), byClaim(a, b))
	})
	kept := endpoints[:0]
	for _, endpoint := range endpoints {
		if last := len(kept) - 1; last >= 0 && kept[last].Addr() == endpoint.Addr() {
			skipped[endpoint.Candidate] = fmt.Errorf("its address, %s, is also that of %s", endpoint.Addr(), kept[last].ID)
		} else {
			kept = append(kept, endpoint)
		}
	}
	return s.withoutIdleVersions(kept, skipped), skipped
}

// byClaim puts first the instance most likely to be the one at an address: a restart often registers a new id.
func byClaim(a, b Endpoint) int {
	if a.Suspect != b.Suspect {
		if a.Suspect {
			return 1
		}
		return -1
	}
	return cmp.Or(cmp.Compare(b.Since, a.Since), a.Key.Compare(b.Key))
}

var errNoSidecar = errors.New("it has no inbound sidecar, and the service has mtls: strict")

func (s Service) appendEndpoints(endpoints []Endpoint, c *Candidate, around Surroundings) ([]Endpoint, error) {
	if c.remote && s.Policy.FailoverRank(c.Region) < 0 {
		return endpoints, fmt.Errorf("the service does not fail over to its region, %s", c.Region)
	}
	if c.MeshPort == 0 && s.Policy.IsStrict() {
		return endpoints, cmp.Or(c.unfit(s.Policy), errNoSidecar)
	}
	if c.plain && !c.Contested && s.Policy.Address != policy.ByHostName {
		return append(endpoints, Endpoint{c, c.ipAddr.IP}), nil
	}
	if err := c.unfit(s.Policy); err != nil {
		return endpoints, err
	}
	host := c.Host(s.Policy)
	if c.Contested {
		if successor := around.Successor(c, host); successor != nil {
			return endpoints, fmt.Errorf("%s has registered its address and port, and it has sent no heartbeat since", successor.Key)
		}
	}
	ips := []netip.Addr{host.IP}
	if host.Name != "" {
		var err error
		if ips, err = around.Lookup(host.Name); err != nil {
			return endpoints, fmt.Errorf("%s has no address: %w", host.Name, err)
		}
	}
	var refusals error
	before := len(endpoints)
	for _, ip := range ips {
		if err := address.Check(ip, c.Registrant); err != nil {
			refusals = errors.Join(refusals, err)
		} else if c.EveryAddress || len(endpoints) == before {
			endpoints = append(endpoints, Endpoint{c, ip})
		}
	}
	if len(endpoints) > before {
		return endpoints, nil
	}
	return endpoints, refusals
}
