package kubernetes

import (
	"cmp"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/registry"
)

// imported is all that one Service adds to the registry. Its JSON form is stored.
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
	result := imported{Name: p.name, TLS: p.tls(), Labels: workload.LabelsOf(s.Labels), Members: map[string]member{}}
	for _, slice := range c.slicesOf[s.Name] {
		for name := range slice.members {
			if m, found := c.memberOf(s, p.port.Name, name); found {
				result.Members[name] = m
			}
		}
	}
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

// memberOf takes only the Service's first IP family, so that a pod with two addresses counts once.
func (c *objectCopy) memberOf(s *service, portName, name string) (best member, found bool) {
	family, bestSlice := cmp.Or(cmp.Or(s.Spec.IPFamilies...), ipv4), ""
	for _, at := range c.placesOf[name] {
		slice := at.slice
		i := slices.IndexFunc(slice.Ports, func(p port) bool { return p.Name == portName && p.Port != 0 })
		if i < 0 || slice.service() != s.Name || slice.AddressType != family || slice.publisher() != "" {
			continue
		}
		m := member{Host: at.Addresses[0], Port: slice.Ports[i].Port, Up: at.ready(), Zone: at.Zone}
		if at.pod() != "" {
			// A pod whose labels have yet to come might belong to a subset that must get no traffic.
			state, known := c.pods[name]
			m.Labels, m.Up = state.labels, m.Up && known && !state.deleting
		}
		// An endpoint that moves between slices is in both for a moment.
		if !found || m.Up && !best.Up || m.Up == best.Up && slice.Name < bestSlice {
			best, bestSlice, found = m, slice.Name, true
		}
	}
	return best, found
}

// keyOf is unique to a member, since neither a Service's name nor a namespace's has a dot.
func (i imported) keyOf(namespace, service, member string) registry.Key {
	return registry.NewKey(i.Name, member+"."+service+"."+namespace)
}

// The metadata keys that say where an instance is imported from.
const namespaceKey, serviceKey = "k8s_namespace", "k8s_service"

// IsImported recognises an imported instance in another server's list, even once its pod has gone.
func IsImported(instance *registry.Instance) bool {
	service := instance.Metadata.Get(serviceKey)
	return service != "" && strings.HasSuffix(instance.ID, "."+service+"."+instance.Metadata.Get(namespaceKey))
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
	labels[namespaceKey], labels[serviceKey] = namespace, service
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
