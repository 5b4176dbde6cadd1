package config

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

// KubernetesSettings join a node to one Kubernetes cluster.
type KubernetesSettings struct {
	Kubernetes      bool   `yaml:"kubernetes" help:"import Services from Kubernetes, and publish services there, as the config file's namespaces say"`
	Kubeconfig      string `yaml:"kubeconfig" path:"true" help:"kubeconfig file whose current context names the cluster (default: $KUBECONFIG, ~/.kube/config, then the pod's service account)"`
	KubernetesOwner string `yaml:"kubernetes-owner" help:"marks the objects that this fleet publishes; fleets that share a namespace need different ones"`
}

// Namespaces holds what Rollcall does in each Kubernetes namespace.
type Namespaces map[string]Namespace

// Namespace is what one namespace gives to the fleet, and gets from it.
type Namespace struct {
	Names   []string          `yaml:"names,omitempty,flow" help:"The service names that its Services may serve. * matches any text. With none, nothing is imported."`
	Import  string            `yaml:"import,omitempty" enum:"annotated,all" help:"Which Services are imported: those annotated with rollcall/import, or all that names covers. The default is annotated."`
	Address string            `yaml:"address,omitempty" enum:"pods,load-balancer" help:"What the fleet calls: each pod, or the Service's load balancer. The default is pods."`
	Publish map[string]uint16 `yaml:"publish,omitempty" help:"The services that get a Service in this namespace, each with that Service's port."`
}

// Values of a Namespace's Import and Address.
const (
	ImportAll           = "all"
	AddressPods         = "pods"
	AddressLoadBalancer = "load-balancer"
)

var (
	namespaceName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)
	serviceName   = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)
)

// Covers reports whether the namespace may serve a lower-case name.
func (n Namespace) Covers(service string) bool {
	return slices.ContainsFunc(n.Names, func(pattern string) bool {
		matches, _ := path.Match(strings.ToLower(pattern), service) // validation leaves no syntax but *
		return matches
	})
}

// PublishedName is the name of a service's Service. Kubernetes allows no dot or underscore in one.
func PublishedName(service string) string {
	return strings.NewReplacer(".", "-", "_", "-").Replace(strings.ToLower(service))
}

// Validate reports each mistake with the path of its field.
func (c Namespaces) Validate(report func(message string, path ...string)) {
	for _, name := range slices.Sorted(maps.Keys(c)) {
		namespace, published := c[name], map[string]string{}
		switch {
		case !namespaceName.MatchString(name):
			report("must be the name of one namespace: up to 63 lower-case letters, digits and inner dashes", name)
		case len(namespace.Names) == 0 && (namespace.Import != "" || namespace.Address != ""):
			report(`needs the names that it may serve, such as [orders, "cart-*"], or ["*"] for any`, name, "names")
		}
		for i, pattern := range namespace.Names {
			if !address.IsName(strings.ReplaceAll(pattern, "*", "x")) {
				report("must be one service name, in which * matches any text", name, "names", strconv.Itoa(i))
			}
		}
		for _, service := range slices.Sorted(maps.Keys(namespace.Publish)) {
			as, path := PublishedName(service), []string{name, "publish", service}
			switch {
			case !serviceName.MatchString(as):
				report("cannot name a Service, which starts with a letter and has up to 63 letters, digits and inner dashes", path...)
			case published[as] != "":
				report(fmt.Sprintf("would be the Service %s, and so would %s", as, published[as]), path...)
			case namespace.Publish[service] == 0:
				report("must be the Service's port, such as 80", path...)
			}
			published[as] = service
		}
	}
}

func (s Settings) validateKubernetes(report func(message string, path ...string)) {
	if s.Kubeconfig != "" && !s.Kubernetes {
		report("has no effect without kubernetes", "kubeconfig")
	}
	if !namespaceName.MatchString(s.KubernetesOwner) {
		report("must be up to 63 lower-case letters, digits and inner dashes", "kubernetes-owner")
	}
}
