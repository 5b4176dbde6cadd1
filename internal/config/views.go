package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

// defaultLinger is over four times the 65 s for which a Spring caller's two caches can keep an address.
const defaultLinger = 5 * time.Minute

// Views holds views by name, in any letter case.
type Views map[string]View

// View is what one group of callers sees at /views/NAME/eureka/.
type View struct {
	Services        map[string]uint16 `yaml:"services,omitempty" help:"The services that these callers reach through their sidecars, each with the port that sidecars open for it."`
	Address         string            `yaml:"address,omitempty" help:"Where a caller finds its sidecar. The default is 127.0.0.1."`
	Linger          *time.Duration    `yaml:"linger,omitempty" help:"How long a port stays open after callers have been told to leave it. Keep it above their fetch interval plus their load balancer's cache time. The default is 5m."`
	RequireSidecars *bool             `yaml:"require-sidecars,omitempty" help:"Hold a move while a caller has no sidecar connected from its own IP address. Set to false where a load balancer or NAT hides those addresses. The default is true."`
}

// Validate reports each mistake with the path of its field.
func (c Views) Validate(report func(message string, path ...string)) {
	checkName := func(seen map[string]bool, path ...string) {
		switch name := strings.ToLower(path[len(path)-1]); {
		case !address.IsName(name):
			report("must be a name of "+address.NameRule, path...)
		case seen[name]:
			report("is listed twice, since letter case means nothing in a name", path...)
		default:
			seen[name] = true
		}
	}
	views, owners := map[string]bool{}, map[uint16]snapshot.ViewPort{}
	for _, name := range slices.Sorted(maps.Keys(c)) {
		view, services := c[name], map[string]bool{}
		checkName(views, name)
		if host, err := address.ParseHost(view.Host()); err != nil {
			report(err.Error(), name, "address")
		} else if host.IP.IsValid() {
			if err := address.Check(host.IP, ""); err != nil {
				report(err.Error(), name, "address")
			}
		}
		if view.LingerTime() < time.Second {
			report("must be at least 1s, and longer than callers keep an address", name, "linger")
		}
		for _, service := range slices.Sorted(maps.Keys(view.Services)) {
			port, path := view.Services[service], []string{name, "services", service}
			checkName(services, path...)
			switch owner, taken := owners[port]; {
			case port == 0:
				report("must be a port from 1 to 65535", path...)
			case port == snapshot.DefaultListen(snapshot.Sidecar).Port():
				report("is the port on which sidecars pick a service by Host; choose another", path...)
			case taken && !strings.EqualFold(owner.Service, service):
				report(fmt.Sprintf("port %d already leads to %s in view %s", port, owner.Service, owner.View), path...)
			default:
				owners[port] = snapshot.ViewPort{View: name, Service: service}
			}
		}
	}
}

// Ports lists the ports that sidecars have once every move is made, in order.
func (c Views) Ports() []snapshot.ViewPort {
	var ports []snapshot.ViewPort
	for name, view := range c {
		for service, port := range view.Services {
			ports = append(ports, snapshot.ViewPort{View: strings.ToLower(name), Service: strings.ToLower(service), Port: port})
		}
	}
	slices.SortFunc(ports, ComparePorts)
	return ports
}

// ComparePorts orders ports by view, service and number.
func ComparePorts(a, b snapshot.ViewPort) int {
	return cmp.Or(cmp.Compare(a.View, b.View), cmp.Compare(a.Service, b.Service), cmp.Compare(a.Port, b.Port))
}

// Host is Address or its default.
func (v View) Host() string { return cmp.Or(v.Address, "127.0.0.1") }

// LingerTime is Linger or its default.
func (v View) LingerTime() time.Duration { return *cmp.Or(v.Linger, new(defaultLinger)) }

// RequiresSidecars is RequireSidecars or its default.
func (v View) RequiresSidecars() bool { return v.RequireSidecars == nil || *v.RequireSidecars }
