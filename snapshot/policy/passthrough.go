package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

// AnyHost stands for every host in Passthrough.Only.
const AnyHost = "*"

// Passthrough narrows the hosts outside the mesh that a program can reach with a sidecar as its proxy.
type Passthrough struct {
	Only []string `yaml:"only,omitempty" help:"Host names, IP addresses, patterns such as *.example.com, or * for any host. With an empty list, nothing passes through."`
}

func (p *Passthrough) check(c checker) {
	if p == nil {
		return
	}
	for i, entry := range p.Only {
		domain, isPattern := strings.CutPrefix(strings.TrimSpace(entry), "*.")
		host, err := address.ParseHost(domain)
		at := c.at("only").index(i)
		at.require(entry == AnyHost || (err == nil && (!isPattern || host.Name != "")),
			"%q must be a host name, an IP address or a pattern such as *.example.com, with no scheme or port", entry)
		at.require(isPattern || host.Name == "" || address.CouldBeOutside(host.Name),
			"%q has no dot, so a sidecar takes it for a service; put it in the program's no_proxy", entry)
	}
}

// PassthroughHosts returns what the sidecars with a lower-case node cluster name pass through, spelled as in a URL.
func (p *Policy) PassthroughHosts(sidecar string) []string {
	passthrough := cmp.Or(p.sidecars[sidecar].Passthrough, p.passthrough)
	if passthrough == nil {
		return []string{AnyHost}
	}
	var hosts []string
	for _, entry := range passthrough.Only {
		entry = strings.ToLower(strings.TrimSuffix(strings.TrimSpace(entry), "."))
		if host, _ := address.ParseHost(entry); host.IP.Is6() {
			entry = "[" + host.String() + "]"
		} else if host.IP.Is4() {
			entry = host.String() // without the zone of an IPv4-mapped address, which may be any text
		}
		hosts = append(hosts, entry)
	}
	return hosts
}

// Mentioned returns the Referenced services, and those that only a group of sidecars lists.
func (p *Policy) Mentioned() []string {
	var names []string
	for name := range p.Referenced() {
		names = append(names, name)
	}
	for _, sidecar := range p.sidecars {
		for _, name := range sidecar.Services {
			names = append(names, strings.ToLower(name))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
