package catalog

import (
	"hash/maphash"
	"iter"
	"net/netip"
	"slices"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

// places finds the instances, of any service, that have registered one host and port.
type places struct {
	all, silent index[place, *snapshot.Candidate]
}

// place is the hash of a host and port, which is much smaller than they are. A collision only causes a needless rebuild or look.
type place uint64

var placeSeed = maphash.MakeSeed()

func placeOf(host address.Host, port uint16) place {
	return place(maphash.Comparable(placeSeed, host) + uint64(port))
}

func newPlaces() places {
	return places{all: index[place, *snapshot.Candidate]{}, silent: index[place, *snapshot.Candidate]{}}
}

func placesOf(c *snapshot.Candidate) iter.Seq[place] {
	return func(yield func(place) bool) {
		for _, host := range c.Hosts() {
			if host != (address.Host{}) && c.Port != 0 && !yield(placeOf(host, c.Port)) {
				return
			}
		}
	}
}

func (p places) add(c *snapshot.Candidate) {
	for at := range placesOf(c) {
		p.all.add(at, c)
		if c.Silent {
			p.silent.add(at, c)
		}
	}
}

func (p places) remove(c *snapshot.Candidate) {
	for at := range placesOf(c) {
		p.all.remove(at, c)
		p.silent.remove(at, c)
	}
}

// shared reports whether another instance may have the same address. A host name may stand for any.
func (p places) shared(c *snapshot.Candidate) bool {
	for at := range placesOf(c) {
		if p.all[at].len() > 1 {
			return true
		}
	}
	return c.Hosts()[0].Name != ""
}

// ServicesBeside lists the other services that have an instance at the same host and port.
func (c *Catalog) ServicesBeside(key registry.Key) (services []string) {
	c.catchUp()
	c.mu.RLock()
	defer c.mu.RUnlock()
	candidate := c.candidates[key]
	if candidate == nil {
		return nil
	}
	for at := range placesOf(candidate) {
		for other := range c.places.all[at].all {
			for name := range routable(other) {
				if !slices.Contains(candidate.Services, name) && !slices.Contains(services, name) {
					services = append(services, name)
				}
			}
		}
	}
	return services
}

func (p places) silentBeside(c *snapshot.Candidate) iter.Seq[*snapshot.Candidate] {
	return func(yield func(*snapshot.Candidate) bool) {
		for at := range placesOf(c) {
			for other := range p.silent[at].all {
				if other != c && !yield(other) {
					return
				}
			}
		}
	}
}

// surroundings is a catalog as snapshot.Surroundings. Its user holds the catalog's lock.
type surroundings struct{ *Catalog }

func (s surroundings) Lookup(name string) ([]netip.Addr, error) { return s.resolver.addresses(name) }

func (s surroundings) Successor(silent *snapshot.Candidate, host address.Host) *snapshot.Candidate {
	for other := range s.places.all[placeOf(host, silent.Port)].all {
		if hosts := other.Hosts(); other.Port == silent.Port && slices.Contains(hosts[:], host) && other.Displaces(silent) {
			return other
		}
	}
	return nil
}
