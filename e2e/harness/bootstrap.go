package harness

import (
	"cmp"
	"maps"

	"go.yaml.in/yaml/v3"
)

// Variant is a form of the xDS protocol, named as Envoy's api_type names it.
type Variant string

const (
	Delta Variant = "DELTA_GRPC"
	SotW  Variant = "GRPC"
)

// Variants are both forms, for a test to range over.
var Variants = []Variant{Delta, SotW}

// Object is a YAML mapping.
type Object = map[string]any

// EnvoyOptions says which bootstrap a proxy starts from. The admin port and the
// listener always move to free ports; the rest changes only as asked.
type EnvoyOptions struct {
	File      string // in envoy-configs; sidecar.yaml by default
	Bootstrap string // YAML or JSON, in place of File

	XDS      []string // servers, in place of the endpoint on port 18000
	Variant  Variant
	NodeID   string
	Zone     string
	Metadata Object                 // added to the node's
	Edit     func(bootstrap Object) // any other change, applied last; see Dig
	Workers  int                    // 1 by default
	Args     []string               // further flags
}

const defaultXDSPort = 18000

func (o EnvoyOptions) bootstrap(t T, listenAddr, adminAddr string) string {
	t.Helper()
	if o.Bootstrap == "" {
		o.Bootstrap = ReadFile(t, Root(t, "envoy-configs", cmp.Or(o.File, "sidecar.yaml")))
	}
	var root Object
	Must(t, yaml.Unmarshal([]byte(o.Bootstrap), &root))

	Dig(root, "admin")["address"] = socketAddress(t, adminAddr)
	if metadata := Dig(root, "node", "metadata"); metadata["envoy.admin-port"] != nil {
		_, metadata["envoy.admin-port"] = SplitAddr(t, adminAddr)
	}
	if listeners, _ := Dig(root, "static_resources")["listeners"].([]any); len(listeners) > 0 {
		Dig(listeners, 0)["address"] = socketAddress(t, listenAddr)
	} else {
		_, Dig(root, "node", "metadata")["rollcall.port"] = SplitAddr(t, listenAddr)
	}
	maps.Copy(Dig(root, "node", "metadata"), o.Metadata)
	if o.NodeID != "" {
		Dig(root, "node")["id"] = o.NodeID
	}
	if o.Zone != "" {
		Dig(root, "node", "locality")["zone"] = o.Zone
	}
	walk(root, func(object Object) {
		if _, ok := object["api_type"]; ok && o.Variant != "" {
			object["api_type"] = string(o.Variant)
		}
		endpoints, _ := object["lb_endpoints"].([]any)
		if len(o.XDS) > 0 && len(endpoints) > 0 && Dig(endpoints, 0, "endpoint", "address", "socket_address")["port_value"] == defaultXDSPort {
			endpoints = nil
			for _, addr := range o.XDS {
				endpoints = append(endpoints, Object{"endpoint": Object{"address": socketAddress(t, addr)}})
			}
			object["lb_endpoints"] = endpoints
		}
	})
	if o.Edit != nil {
		o.Edit(root)
	}
	text, err := yaml.Marshal(root)
	Must(t, err)
	return string(text)
}

func socketAddress(t T, addr string) Object {
	ip, port := SplitAddr(t, addr)
	return Object{"socket_address": Object{"address": ip, "port_value": port}}
}

// Dig returns the object at a path of keys and list indexes, adding missing keys.
func Dig(value any, path ...any) Object {
	for _, step := range path {
		if index, ok := step.(int); ok {
			value = value.([]any)[index]
			continue
		}
		object, key := value.(Object), step.(string)
		if object[key] == nil {
			object[key] = Object{}
		}
		value = object[key]
	}
	return value.(Object)
}

func walk(value any, visit func(Object)) {
	switch value := value.(type) {
	case Object:
		visit(value)
		for _, child := range value {
			walk(child, visit)
		}
	case []any:
		for _, child := range value {
			walk(child, visit)
		}
	}
}
