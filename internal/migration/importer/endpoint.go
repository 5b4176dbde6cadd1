package importer

import (
	"cmp"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/rollcall-mesh/rollcall/snapshot/address"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

const notAnEndpoint = "an address in the list is not a plain host, host:port or HTTP URL that a proxy may connect to"

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// parseEndpoint reads a host, a host and port, or a URL, of which balancers use no more than that.
func parseEndpoint(text string) (policy.Endpoint, bool) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	// With a password in the URL, part of that could pass for the host and port.
	parsed, err := url.Parse(text)
	if err != nil || defaultPorts[parsed.Scheme] == "" || strings.Contains(text, "@") {
		return policy.Endpoint{}, false
	}
	host, port, err := address.ParseHostPort(net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), defaultPorts[parsed.Scheme])))
	if err == nil && host.IP.IsValid() {
		err = address.Check(host.IP, "")
	}
	return policy.Endpoint{Address: host.WithPort(port), TLS: parsed.Scheme == "https"}, err == nil
}

func (im *importer) setEndpoints(service string, endpoints []policy.Endpoint, from ...*key) {
	if endpoints == nil {
		from[0].leave("it is empty")
		return
	}
	from[0].note("static endpoints replace the service's registered instances")
	im.setPolicy(service, "endpoints", endpoints, from...)
}

// usesEureka reports whether the files show the caller to be a Eureka client.
func (im *importer) usesEureka() bool {
	return im.hasEurekaClient && !im.is(im.general("eureka.client.enabled"), false)
}

// staticInstances reads Spring's simple discovery client.
func (im *importer) staticInstances(service string) {
	head := im.find(static, service, "")
	if head == nil {
		return
	}
	keys := usable(head.members...)
	leaveAll := func(reason string) {
		for _, k := range keys {
			k.leave(reason)
		}
	}
	if im.usesEureka() && im.order("spring.cloud.discovery.client.simple.order") >= im.order("eureka.client.order") {
		leaveAll("the list is not ordered before Eureka, and static endpoints would hide registered instances; if there are none, give the service endpoints")
		return
	}
	var instances []*staticInstance
	byIndex := map[string]*staticInstance{}
	var from []*key
	for _, k := range keys {
		index, field, _ := strings.Cut(k.name, ".")
		if byIndex[index] == nil {
			byIndex[index] = &staticInstance{}
			instances = append(instances, byIndex[index])
		}
		if byIndex[index].read(im, field, k) {
			from = append(from, k)
		}
	}
	if len(usable(from...)) < len(from) {
		leaveAll("another key of the same list could not be read")
		return
	}
	var endpoints []policy.Endpoint
	for _, instance := range instances {
		endpoint, ok := parseEndpoint(cmp.Or(instance.uri, net.JoinHostPort(instance.host, instance.port)))
		if !ok {
			leaveAll(notAnEndpoint)
			return
		}
		endpoint.TLS, endpoint.Metadata = endpoint.TLS || instance.secure, instance.metadata
		endpoints = append(endpoints, endpoint)
	}
	im.setEndpoints(service, endpoints, from...)
}

func (im *importer) order(name string) int {
	text, _ := im.text(im.general(name))
	order, _ := strconv.Atoi(text)
	return order
}

type staticInstance struct {
	uri, host, port string
	secure          bool
	metadata        map[string]string
}

// read takes in one key, and reports whether it is of use.
func (s *staticInstance) read(im *importer, field string, k *key) bool {
	switch field {
	case "uri":
		s.uri, _ = im.text(k)
	case "host":
		s.host, _ = im.text(k)
	case "port":
		s.port, _ = im.text(k)
	case "secure":
		s.secure, _ = im.boolean(k)
	case "metadata.zone", "metadata.weight", "metadata.hint", "metadata.version":
		// Other metadata steers no traffic, and is where Spring Boot Admin keeps passwords.
		if s.metadata == nil {
			s.metadata = map[string]string{}
		}
		s.metadata[strings.TrimPrefix(field, "metadata.")], _ = im.text(k)
	default:
		return false
	}
	return true
}
