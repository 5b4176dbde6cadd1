package admin

import (
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/registry"
)

// goneListed is how many instances that have gone a search returns.
const goneListed = 10

// namesExactly reports whether a search, in lower case, is the whole of an instance's id, key, host or address.
func namesExactly(search string, e *registry.Entry) bool {
	return search != "" && (isKey(search, e.Key) || isAddress(search, e.IPAddr, portOf(e.Instance)) || isAddress(search, e.HostName, portOf(e.Instance)))
}

func isKey(search string, key registry.Key) bool {
	return strings.EqualFold(search, key.ID) || len(search) == len(key.App)+1+len(key.ID) && strings.EqualFold(search, key.String())
}

func isAddress(search, host string, port int) bool {
	return strings.EqualFold(search, host) || len(search) > len(host) && strings.EqualFold(search, hostPort(host, port))
}

// splitExact parts the entries that a search names exactly from the rest. It leaves their slice unchanged.
func splitExact(entries []*registry.Entry, search string) (exact, rest []*registry.Entry) {
	if search == "" {
		return nil, entries
	}
	for _, e := range entries {
		if namesExactly(search, e) {
			exact = append(exact, e)
		} else {
			rest = append(rest, e)
		}
	}
	return exact, rest
}

// gone returns the last event of instances that match and are no longer registered: those named exactly, then the
// latest. group is a service or an app, and may be empty.
func (a *API) gone(group, search string) []Event {
	inGroup, seen := noteFilter(group, ""), map[registry.Key]bool{}
	var exact, rest []Event
	for _, n := range slices.Backward(a.events.all()) {
		if n.change != nil || n.what.Value().status != "" || seen[n.key] || !inGroup(n) {
			continue
		}
		seen[n.key] = true
		if !strings.Contains(strings.ToLower(n.key.String()+"\n"+hostPort(n.ip, n.port)), search) || a.opts.Registry.Get(n.key) != nil {
			continue
		}
		if isKey(search, n.key) || isAddress(search, n.ip, n.port) {
			exact = append(exact, n.event())
		} else if len(rest) < goneListed {
			rest = append(rest, n.event())
		}
	}
	return first(append(exact, rest...), goneListed)
}
