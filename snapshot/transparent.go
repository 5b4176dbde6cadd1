package snapshot

import (
	"regexp"
	"slices"

	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// savedPrefix names the copy of a caller's header that is kept inside Envoy.
const savedPrefix = "x-rollcall-saved-"

// savedHeaders are set aside until a request has its route, because no setting stops Envoy from acting on them.
// It adds X-Forwarded-Proto, which makes Spring drop the port and TLS from its redirects. It drops a Referer that
// it finds invalid. And it refuses an upgrade that it has no entry for, so each poses as a WebSocket.
var savedHeaders = []string{"x-forwarded-proto", "referer", "upgrade"}

// transparentManager is the connection manager for a sidecar's ports. Its only caller is the application beside
// it, which could reach the instances directly, so it passes on all that Envoy's codecs can.
func (p *Proxy) transparentManager(name string, first ...*hcmv3.HttpFilter) *hcmv3.HttpConnectionManager {
	var save, restore []*mutationv3.HeaderMutation
	for _, header := range savedHeaders {
		saved := savedPrefix + header
		save = append(save, writeHeader(saved, always, requestHeader(header)))
		if header == "upgrade" {
			save = append(save, writeHeader(header, ifPresent, websocket))
			restore = append(restore, writeHeader(header, ifPresent, requestHeader(saved)))
		} else {
			save = append(save, removeHeader(header))
			restore = append(restore, removeHeader(header), writeHeader(header, always, requestHeader(saved)))
		}
		restore = append(restore, removeHeader(saved))
	}
	manager := p.connectionManager(name, name, append(first, mutationFilter("restore-headers", restore...))...)
	mutateEarly(manager, "save-headers", save...)

	manager.HttpProtocolOptions.AllowCustomMethods = true
	manager.HttpProtocolOptions.EnableTrailers = true
	manager.HttpProtocolOptions.AllowChunkedLength = true
	// One malformed request must not end the others on its connection.
	manager.Http2ProtocolOptions = &corev3.Http2ProtocolOptions{OverrideStreamErrorOnInvalidHttpMessage: wrapperspb.Bool(true)}
	manager.ForwardClientCertDetails = hcmv3.HttpConnectionManager_ALWAYS_FORWARD_ONLY
	manager.GenerateRequestId = wrapperspb.Bool(isOn(p.telemetry.AccessLog))
	return manager
}

// transparentTable is the route table for a transparentManager. Its routes match the saved headers' copies.
func (p *Proxy) transparentTable(table *routev3.RouteConfiguration) *Resource {
	for _, host := range table.VirtualHosts {
		for _, route := range host.Routes {
			for _, header := range route.Match.Headers {
				if slices.Contains(savedHeaders, header.Name) {
					header.Name = savedPrefix + header.Name
				}
			}
		}
	}
	return p.callerTable(table)
}

// invalidHost matches the service names, with or without a port, that are not valid host names: those with an
// underscore, or a hyphen at either end of a label. Tomcat answers 400 to such a Host.
var invalidHost = regexp.MustCompile(`^(?:-.*|.*(?:_|\.-|-[.:]).*|.*-)$`)

// rewritesHost reports whether any sidecar sends the service's instances their own address as Host.
func (s Service) rewritesHost() bool {
	return s.HasViewPort || s.Policy.LocalPort != 0 || s.Policy.IsDestination() || invalidHost.MatchString(s.Name)
}

// withInstanceHost restores the Host that a caller sends when it chooses an instance itself.
func withInstanceHost(routes []*routev3.Route) []*routev3.Route {
	for _, route := range routes {
		route.GetRoute().HostRewriteSpecifier = &routev3.RouteAction_AutoHostRewrite{AutoHostRewrite: wrapperspb.Bool(true)}
	}
	return routes
}
