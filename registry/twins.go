package registry

import (
	"iter"
	"net/netip"
	"slices"
)

// twins matches registrations with the imported instances that are the same process, as when a pod registers itself:
// the two have an address, a port and a service in common. Its maps are nil until something is imported.
type twins struct {
	leases  map[netip.AddrPort][]Key
	imports map[netip.AddrPort][]*imported
}

func (r *Registry) startMatchingTwins() {
	if r.twins.leases != nil {
		return
	}
	r.twins = twins{leases: map[netip.AddrPort][]Key{}, imports: map[netip.AddrPort][]*imported{}}
	for _, l := range r.leases {
		r.twins.moveLease(nil, l.entry)
	}
}

// addressesOf yields where an instance listens. entry may be nil.
func addressesOf(entry *Entry) iter.Seq[netip.AddrPort] {
	return func(yield func(netip.AddrPort) bool) {
		if entry == nil {
			return
		}
		ip, err := netip.ParseAddr(entry.IPAddr)
		for _, port := range slices.Compact([]Port{entry.Port, entry.SecurePort}) {
			if err == nil && port.Enabled && !yield(netip.AddrPortFrom(ip.WithZone("").Unmap(), uint16(port.Number))) {
				return
			}
		}
	}
}

func (t twins) moveLease(before, after *Entry) {
	for at := range addressesOf(before) {
		dropFrom(t.leases, at, before.Key)
	}
	for at := range addressesOf(after) {
		t.leases[at] = append(t.leases[at], after.Key)
	}
}

func (t twins) addImport(i *imported) {
	for at := range addressesOf(i.entry) {
		t.imports[at] = append(t.imports[at], i)
	}
}

func (t twins) removeImport(i *imported) {
	for at := range addressesOf(i.entry) {
		dropFrom(t.imports, at, i)
	}
}

func shareService(a, b *Entry) bool {
	return slices.ContainsFunc(a.Services, func(service string) bool { return slices.Contains(b.Services, service) })
}

// importedTwins lists a registration's twins, with the departed ones. entry may be nil.
func (r *Registry) importedTwins(entry *Entry) (found []*imported) {
	if len(r.twins.imports) == 0 {
		return nil
	}
	for at := range addressesOf(entry) {
		for _, i := range r.twins.imports[at] {
			if shareService(entry, i.entry) {
				found = append(found, i)
			}
		}
	}
	slices.SortFunc(found, func(a, b *imported) int { return a.entry.Compare(b.entry.Key) }) // so that nodes agree
	return found
}

// twinsOf lists the keys of a registration's imported twins, or of an imported instance's registered ones.
func (r *Registry) twinsOf(entry *Entry) (keys []Key) {
	if entry == nil || entry.Imported == "" {
		for _, i := range r.importedTwins(entry) {
			keys = append(keys, i.entry.Key)
		}
		return keys
	}
	for at := range addressesOf(entry) {
		for _, key := range r.twins.leases[at] {
			if shareService(entry, r.leases[key].entry) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// twinsUnder is twinsOf for whatever has a key.
func (r *Registry) twinsUnder(key Key) []Key {
	keys := r.twinsOf(r.registered(key))
	if i := r.imports[key]; i != nil {
		keys = append(keys, r.twinsOf(i.entry)...)
	}
	return keys
}

// departure returns what remains of an instance that its source has dropped, or nil. A pod that is killed cancels
// nothing, and its registration must not come back into service for the rest of its lease.
func (r *Registry) departure(i *imported) *imported {
	if i.entry.Status == Up || len(r.twinsOf(i.entry)) == 0 {
		return nil
	}
	return &imported{entry: i.entry, departedAt: new(r.clock.now())}
}

// forgetDeparted drops a registration's departed twins that have no other, or that a heartbeat has outlived.
// entry may be nil.
func (r *Registry) forgetDeparted(entry *Entry) {
	for _, i := range r.importedTwins(entry) {
		if i.departedAt != nil && !slices.ContainsFunc(r.twinsOf(i.entry), func(key Key) bool { return r.leases[key].renewed <= *i.departedAt }) {
			r.swapImport(i, nil)
		}
	}
}

// dropFrom takes an item out of one of a map's lists, and the list out of the map once it is empty.
func dropFrom[K, V comparable](lists map[K][]V, key K, item V) {
	if rest := slices.DeleteFunc(lists[key], func(other V) bool { return other == item }); len(rest) > 0 {
		lists[key] = rest
	} else {
		delete(lists, key)
	}
}
