package kubernetes

import (
	"cmp"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/registry"
)

// imported is all that one Service adds to the registry. Nothing modifies it. Its JSON form is stored.
type imported struct {
	// Name is the service that it serves.
	Name   string          `json:"name"`
	TLS    bool            `json:"tls,omitempty"`
	Labels workload.Labels `json:"labels,omitzero"`
	// Members are by pod name, or by address for what is no pod.
	Members map[string]member `json:"members"`
}

// member is one address of a Service.
type member struct {
	Host   string          `json:"host"`
	Port   uint16          `json:"port"`
	Up     bool            `json:"up,omitempty"`
	Zone   string          `json:"zone,omitempty"`
	Labels workload.Labels `json:"labels,omitzero"`
}

func (i imported) serving() bool {
	for _, m := range i.Members {
		if m.Up {
			return true
		}
	}
	return false
}

// carryOut works out what a plan imports of a Service.
func (c *objectCopy) carryOut(p plan, s *service) (imported, error) {
	if p == (plan{}) {
		return imported{}, nil
	}
	result := imported{Name: p.name, TLS: p.tls(), Labels: workload.LabelsOf(s.Labels), Members: c.endpointsOf(s, p.port.Name)}
	if !p.loadBalancer {
		return result, nil
	}
	up := result.serving()
	result.Members = map[string]member{}
	for _, ingress := range s.Status.LoadBalancer.Ingress {
		if host := cmp.Or(ingress.IP, ingress.Hostname); host != "" {
			result.Members[host] = member{Host: host, Port: p.port.Port, Up: up}
		}
	}
	if len(result.Members) == 0 {
		return result, errors.New("it has no load balancer address")
	}
	return result, nil
}

// endpointsOf takes only the Service's first IP family, so that a pod with two addresses counts once.
func (c *objectCopy) endpointsOf(s *service, portName string) map[string]member {
	all, size := slices.Collect(maps.Values(c.slicesOf[s.Name])), 0
	slices.SortFunc(all, func(a, b *endpointSlice) int { return cmp.Compare(a.Name, b.Name) })
	for _, slice := range all {
		size += len(slice.Endpoints)
	}
	members, family := make(map[string]member, size), cmp.Or(cmp.Or(s.Spec.IPFamilies...), ipv4)
	for _, slice := range all {
		at := slices.IndexFunc(slice.Ports, func(p port) bool { return p.Name == portName && p.Port != 0 })
		if at < 0 || slice.AddressType != family || slice.publisher() != "" {
			continue
		}
		for _, e := range slice.Endpoints {
			if len(e.Addresses) == 0 {
				continue
			}
			m := member{Host: e.Addresses[0], Port: slice.Ports[at].Port, Up: e.ready(), Zone: e.Zone}
			if e.pod() != "" {
				// A pod whose labels have yet to come might belong to a subset that must get no traffic.
				state, known := c.pods[e.pod()]
				m.Labels, m.Up = state.labels, m.Up && known && !state.deleting
			}
			// An endpoint that moves between slices is in both for a moment.
			name := cmp.Or(e.pod(), m.Host)
			if other, twice := members[name]; !twice || !other.Up {
				members[name] = m
			}
		}
	}
	return members
}

// keyOf is unique to a member, since neither a Service's name nor a namespace's has a dot.
func (i imported) keyOf(namespace, service, member string) registry.Key {
	return registry.NewKey(i.Name, member+"."+service+"."+namespace)
}

// instanceOf gives the address as the host name too, since callers outside the cluster cannot resolve a pod's.
func (i imported) instanceOf(namespace, service, name string) *registry.Instance {
	m, labels := i.Members[name], maps.Collect(i.Labels.All)
	maps.Insert(labels, m.Labels.All)
	const versionLabel = "app.kubernetes.io/version"
	if version := cmp.Or(m.Labels.Get("version"), m.Labels.Get(versionLabel), labels["version"], labels[versionLabel]); version != "" {
		labels["version"] = version
	}
	if m.Zone != "" {
		labels["zone"] = m.Zone
	}
	labels["k8s_namespace"], labels["k8s_service"] = namespace, service
	instance := &registry.Instance{
		Key: i.keyOf(namespace, service, name), HostName: m.Host, IPAddr: m.Host, Status: registry.Down, CountryID: 1,
		DataCenter: registry.DataCenter{Name: "MyOwn"}, Metadata: registry.MetadataOf(labels), VIPAddress: i.Name, SecureVIPAddress: i.Name,
	}
	if m.Up {
		instance.Status = registry.Up
	}
	port, scheme := &instance.Port, "http://"
	if i.TLS {
		port, scheme = &instance.SecurePort, "https://"
	}
	*port = registry.Port{Number: int(m.Port), Enabled: true}
	instance.HomePageURL = scheme + net.JoinHostPort(m.Host, strconv.Itoa(port.Number)) + "/"
	return instance
}
