// Package policy describes how operators want traffic routed. All of it is optional.
package policy

import "strings"

// File is the routing policy in one configuration file.
type File struct {
	Defaults    *Settings          `yaml:"defaults,omitempty" help:"Settings for every service."`
	Services    map[string]Service `yaml:"services,omitempty" help:"Settings for each service, by name. They override the defaults key by key."`
	Telemetry   *Telemetry         `yaml:"telemetry,omitempty" help:"Access logs and tracing for every Envoy."`
	Passthrough *Passthrough       `yaml:"passthrough,omitempty" help:"The hosts outside the mesh that programs can reach through a sidecar. The default is any."`
	Sidecars    map[string]Sidecar `yaml:"sidecars,omitempty" help:"Settings for groups of sidecars, by the cluster name in their node."`
	Gateways    map[string]Gateway `yaml:"gateways,omitempty" help:"Gateways, by the cluster name in their node."`
}

// Sidecar applies to the sidecars that share a node cluster name.
type Sidecar struct {
	Services    []string     `yaml:"services,omitempty" help:"The only services that these sidecars get. For sidecars that fetch services on demand, the ones that they get before first use."`
	Passthrough *Passthrough `yaml:"passthrough,omitempty" help:"Replaces the top-level passthrough for these sidecars."`
	Filters     []Filter     `yaml:"filters,omitempty" help:"Envoy HTTP filters that each request passes, in order."`
	Telemetry   `yaml:",inline"`
}

// Gateway is an edge proxy. It reaches only the services that it exposes.
type Gateway struct {
	Expose         []Exposure   `yaml:"expose,omitempty" help:"The services that can be reached through the gateway."`
	TLS            *ListenerTLS `yaml:"tls,omitempty" help:"Serve HTTPS instead of HTTP."`
	TrustedProxies int          `yaml:"trusted-proxies,omitempty" help:"How many HTTP load balancers stand before the gateway. With any, their X-Forwarded-For and X-Forwarded-Proto are believed."`
	JWT            *JWT         `yaml:"jwt,omitempty" help:"Require a valid bearer token, except on public exposures."`
	CORS           *CORS        `yaml:"cors,omitempty" help:"Let pages from other origins call."`
	RateLimit      *RateLimit   `yaml:"rate-limit,omitempty" help:"Limit how many requests each of the gateway's Envoys takes."`
	Filters        []Filter     `yaml:"filters,omitempty" help:"Envoy HTTP filters that each request passes, in order, after cors, rate-limit and jwt."`
	Telemetry      `yaml:",inline"`
}

// Exposure is one way into a service through a gateway.
type Exposure struct {
	Service     string   `yaml:"service" help:"The service's name."`
	Hosts       []string `yaml:"hosts,omitempty" help:"Host names to answer for, such as api.example.com or *.example.com. The default is any host."`
	Prefix      string   `yaml:"prefix,omitempty" help:"The path prefix to answer for. The default is / if hosts are given, else /<service>/."`
	KeepPrefix  bool     `yaml:"keep-prefix,omitempty" help:"Pass the prefix on to the service instead of removing it."`
	KeepSlashes bool     `yaml:"keep-slashes,omitempty" help:"Pass %2F, %5C and repeated slashes on as they are. Otherwise the first two are refused, and slashes are merged."`
	Actuator    bool     `yaml:"actuator,omitempty" help:"Expose paths with an actuator segment too."`
	GRPC        bool     `yaml:"grpc,omitempty" help:"Send gRPC calls to the service's gRPC port over HTTP/2."`
	Public      bool     `yaml:"public,omitempty" help:"Take requests without the token that jwt requires. The gateway's filters still apply."`
	HeaderEdits `yaml:",inline"`
}

// Domains returns the lower-case hosts that the exposure answers for, where * is any.
func (e Exposure) Domains() []string {
	if len(e.Hosts) == 0 {
		return []string{"*"}
	}
	domains := make([]string, len(e.Hosts))
	for i, host := range e.Hosts {
		domains[i] = strings.ToLower(host)
	}
	return domains
}

// Root returns the exposure's prefix with no final slash, so it is empty for a whole host.
func (e Exposure) Root() string {
	if e.Prefix == "" && len(e.Hosts) == 0 {
		return "/" + strings.ToLower(e.Service)
	}
	return strings.TrimSuffix(e.Prefix, "/")
}

// ListenerTLS names files on the gateway's machine.
type ListenerTLS struct {
	CertFile     string `yaml:"cert-file" help:"The certificate chain, as a PEM file on the gateway's machine."`
	KeyFile      string `yaml:"key-file" help:"The certificate's private key."`
	ClientCAFile string `yaml:"client-ca-file,omitempty" help:"Require client certificates that this CA signed."`
}

// Telemetry is what an Envoy reports about requests.
type Telemetry struct {
	AccessLog *AccessLog `yaml:"access-log,omitempty" help:"Log one JSON line for each request."`
	Tracing   *Tracing   `yaml:"tracing,omitempty" help:"Send OpenTelemetry spans."`
}

// AccessLog shows which instance answered and why a request failed.
type AccessLog struct {
	Requests string `yaml:"requests,omitempty" enum:"all,failed,none" help:"Which requests to log. Failed means a 5xx status or an error in the proxy. The default is all."`
	Path     string `yaml:"path,omitempty" help:"A file on the proxy's machine. The default is Envoy's standard output."`
}

// Tracing sends spans over OTLP/gRPC.
type Tracing struct {
	Collector string   `yaml:"collector" help:"The service that takes OTLP over gRPC. Give it static endpoints if it does not register."`
	Percent   *float64 `yaml:"percent,omitempty" help:"The share of new traces to sample, from 0 to 100. The default is 100."`
}
