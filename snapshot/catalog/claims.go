package catalog

import (
	"cmp"
	"hash/maphash"
	"iter"
	"net/netip"
	"slices"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

// maxClaims is how many workloads can share an address and port. Earlier ones are displaced whatever they are,
// so that a change costs the same when thousands have registered one address by mistake.
const maxClaims = 16

// claims holds the workloads, of any service, that have each host and port, earliest first.
type claims map[place][]*snapshot.Candidate

// place is the hash of a host and port, which is much smaller than they are.
type place uint64

var placeSeed = maphash.MakeSeed()

// placeOf tells regions apart, since each may have private addresses of its own.
func placeOf(host address.Host, c *snapshot.Candidate) place {
	return place(maphash.Comparable(placeSeed, host) + maphash.String(placeSeed, c.Region) + uint64(c.Port))
}

// claimedBy leaves out an address that c may not have, such as loopback from another machine.
func claimedBy(c *snapshot.Candidate) iter.Seq2[address.Host, place] {
	return func(yield func(address.Host, place) bool) {
		hosts := c.Hosts()
		for _, host := range slices.Compact(hosts[:]) {
			allowed := host.Name != "" || host.IP.IsValid() && address.Check(host.IP, c.Registrant) == nil
			if allowed && c.Port != 0 && !yield(host, placeOf(host, c)) {
				return
			}
		}
	}
}

func byAge(a, b *snapshot.Candidate) int {
	return cmp.Or(cmp.Compare(a.Since, b.Since), a.Key.Compare(b.Key))
}

func (all claims) add(c *snapshot.Candidate) {
	for _, at := range claimedBy(c) {
		rivals := all[at]
		if len(rivals) > 0 {
			c.Contested, rivals[0].Contested = true, true
		}
		i, _ := slices.BinarySearchFunc(rivals, c, byAge)
		all[at] = slices.Insert(rivals, i, c)
	}
}

func (all claims) remove(c *snapshot.Candidate) {
	for _, at := range claimedBy(c) {
		i, _ := slices.BinarySearchFunc(all[at], c, byAge)
		if all[at] = slices.Delete(all[at], i, i+1); len(all[at]) == 0 {
			delete(all, at)
		}
	}
}

// latest returns the claims to a place whose standing one more or one fewer can change.
func (all claims) latest(at place) []*snapshot.Candidate {
	return all[at][max(0, len(all[at])-maxClaims-1):]
}

// displacing yields, latest first, the workloads that have taken a host and port from c.
func (all claims) displacing(c *snapshot.Candidate, host address.Host) iter.Seq[*snapshot.Candidate] {
	return func(yield func(*snapshot.Candidate) bool) {
		rivals := all.latest(placeOf(host, c))
		crowdedOut := len(rivals) > maxClaims && byAge(c, rivals[0]) <= 0
		for _, rival := range slices.Backward(rivals) {
			if byAge(rival, c) > 0 && (crowdedOut || rival.Displaces(c)) && !yield(rival) {
				return
			}
		}
	}
}

// rivalsOf yields each workload near the head of one of c's places, c included, with each of its services that
// connects to that place.
func (c *Catalog) rivalsOf(of *snapshot.Candidate) iter.Seq2[*snapshot.Candidate, *service] {
	return func(yield func(*snapshot.Candidate, *service) bool) {
		if !of.Contested {
			return
		}
		for host, at := range claimedBy(of) {
			for _, rival := range c.claims.latest(at) {
				for name := range routable(rival) {
					if s := c.services[name]; rival.Host(s.Policy) == host && !yield(rival, s) {
						return
					}
				}
			}
		}
	}
}

// challenge tells the sources who has displaced a member of the service, if anyone has.
func (c *Catalog) challenge(member *snapshot.Candidate, s *service) {
	for rival := range c.claims.displacing(member, member.Host(s.Policy)) {
		for _, source := range c.sources {
			if rival.Displaces(member) {
				source.Challenge(member.Key, rival.Key)
			}
		}
	}
}

// ServicesBeside lists the other services that have an instance at the same host and port.
func (c *Catalog) ServicesBeside(key workload.Key) (services []string) {
	c.readInstance(key, func(candidate *snapshot.Candidate) {
		for _, s := range c.rivalsOf(candidate) {
			if !slices.Contains(candidate.Services, s.Name) && !slices.Contains(services, s.Name) {
				services = append(services, s.Name)
			}
		}
	})
	return services
}

// surroundings is a catalog as snapshot.Surroundings. Its user holds the catalog's lock.
type surroundings struct{ *Catalog }

func (s surroundings) Lookup(name string) ([]netip.Addr, error) { return s.resolver.addresses(name) }

func (s surroundings) Successor(c *snapshot.Candidate, host address.Host) *snapshot.Candidate {
	for rival := range s.claims.displacing(c, host) {
		return rival
	}
	if departed := s.leftBy[c.Key].rival; departed != nil && departed.Displaces(c) {
		if hosts := departed.Hosts(); slices.Contains(hosts[:], host) {
			return departed
		}
	}
	return nil
}
