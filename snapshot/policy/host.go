package policy

import (
	"slices"

	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

// InstanceHost is a value of Service.HostHeader. The other is "caller".
const InstanceHost = "instance"

// SendsInstanceHost reports whether proxies replace a request's Host with that of the instance that gets it.
// A server that is reached by host name may serve many names, and does not know the one that the mesh gives it.
func (s *Service) SendsInstanceHost() bool {
	if s.HostHeader != "" {
		return s.HostHeader == InstanceHost
	}
	return slices.ContainsFunc(s.Endpoints, func(endpoint Endpoint) bool {
		host, _, _ := address.ParseHostPort(endpoint.Address)
		return host.Name != ""
	})
}
