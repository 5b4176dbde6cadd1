package kubernetes

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

// A Service's annotations.
const (
	annotationPrefix  = "rollcall/"
	importAnnotation  = annotationPrefix + "import"
	nameAnnotation    = annotationPrefix + "name"
	portAnnotation    = annotationPrefix + "port"
	addressAnnotation = annotationPrefix + "address"
)

// plan says how a Service is imported. The zero plan imports nothing.
type plan struct {
	name         string
	port         port
	loadBalancer bool
}

// planFor reads a Service's annotations. s may be nil.
func planFor(s *service, rules config.Namespace) (plan, error) {
	if s == nil || s.publisher() != "" {
		return plan{}, nil
	}
	annotation := func(key string) string { return strings.ToLower(strings.TrimSpace(s.Annotations[key])) }
	p := plan{name: cmp.Or(annotation(nameAnnotation), s.Name)}
	ports := slices.DeleteFunc(slices.Clone(s.Spec.Ports), func(p port) bool { return p.Protocol != protocolTCP })
	switch asked := annotation(importAnnotation); {
	case asked == "false":
		return plan{}, nil
	case asked != "true" && asked != "":
		return plan{}, fmt.Errorf(`%s must be "true" or "false", not %.80q`, importAnnotation, asked)
	case asked == "" && (rules.Import != config.ImportAll || !rules.Covers(p.name) && p.name == s.Name || len(ports) == 0):
		return plan{}, nil
	case len(ports) == 0:
		return plan{}, errors.New("it has no TCP port")
	case !address.IsName(p.name):
		return plan{}, fmt.Errorf("%s must be %s, not %.80q", nameAnnotation, address.NameRule, p.name)
	case !rules.Covers(p.name):
		return plan{}, fmt.Errorf("its namespace may not serve %s; add that to namespaces.%s.names", p.name, s.Namespace)
	}
	switch where := cmp.Or(annotation(addressAnnotation), rules.Address, config.AddressPods); where {
	case config.AddressLoadBalancer:
		p.loadBalancer = true
	case config.AddressPods:
	default:
		return plan{}, fmt.Errorf("%s must be pods or load-balancer, not %.80q", addressAnnotation, where)
	}
	var err error
	if p.port, err = choosePort(ports, annotation(portAnnotation)); err != nil {
		return plan{}, err
	}
	return p, nil
}

// choosePort takes the port that is asked for by name or number, else http, else https, else the first.
func choosePort(ports []port, asked string) (port, error) {
	for _, name := range []string{cmp.Or(asked, "http"), cmp.Or(asked, "https")} {
		if i := slices.IndexFunc(ports, func(p port) bool { return p.Name == name || strconv.Itoa(int(p.Port)) == name }); i >= 0 {
			return ports[i], nil
		}
	}
	if asked != "" {
		return port{}, fmt.Errorf("%s is %.80q, and it has no TCP port with that name or number", portAnnotation, asked)
	}
	return ports[0], nil
}

func (p plan) tls() bool {
	return p.port.Name == "https" || strings.EqualFold(p.port.AppProtocol, "https")
}
