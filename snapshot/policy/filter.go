package policy

import (
	"regexp"
	"strings"
	"time"
)

// Filter is one of Envoy's HTTP filters, with its configuration as Envoy's reference describes it.
type Filter struct {
	Name       string         `yaml:"name" help:"A name of your choice, different for each filter."`
	Type       string         `yaml:"type" help:"The full name of the filter's configuration message, such as envoy.extensions.filters.http.ext_authz.v3.ExtAuthz."`
	Config     map[string]any `yaml:"config,omitempty" secret:"true" help:"The message's fields."`
	Services   []string       `yaml:"services,omitempty" help:"The services that the filter calls. For each, config may name the cluster NAME, or NAME+grpc for gRPC."`
	Authorizes *bool          `yaml:"authorizes,omitempty" help:"Whether a gateway must refuse requests rather than serve without the filter. The default is true, except for Envoy's filters that never decide who may call."`
}

// TypeURLPrefix starts a type in Envoy's own configuration, and may start a Filter's.
const TypeURLPrefix = "type.googleapis.com/"

// Message returns the name of the filter's configuration message.
func (f Filter) Message() string { return strings.TrimPrefix(f.Type, TypeURLPrefix) }

// neverAuthorizes lists the harmless filters, so that a misspelt or unknown type counts as one that authorizes.
var neverAuthorizes = regexp.MustCompile(`^envoy\.extensions\.filters\.http\.(adaptive_concurrency|admission_control|` +
	`bandwidth_limit|buffer|compressor|cors|decompressor|fault|grpc_json_transcoder|grpc_stats|grpc_web|local_ratelimit|ratelimit)\.`)

// IsAuthorization reports whether a gateway must not serve without the filter.
func (f Filter) IsAuthorization() bool {
	if f.Authorizes != nil {
		return *f.Authorizes
	}
	return !neverAuthorizes.MatchString(f.Message())
}

// JWT makes a gateway require a bearer token. Its keys come from a file or from a service.
type JWT struct {
	Issuer      string   `yaml:"issuer" help:"The iss that a token must have."`
	Audiences   []string `yaml:"audiences" help:"A token's aud must hold one of these."`
	JWKSFile    string   `yaml:"jwks-file,omitempty" help:"The issuer's keys, as a JWKS file on the gateway's machine."`
	JWKSService string   `yaml:"jwks-service,omitempty" help:"The service that has the issuer's keys, instead of jwks-file. Give it static endpoints, so that no registration can supply keys."`
	JWKSPath    string   `yaml:"jwks-path,omitempty" help:"The path of the keys at jwks-service. The default is /.well-known/jwks.json."`
}

// CORS lets pages from other origins call a gateway.
type CORS struct {
	Origins       []string       `yaml:"origins" help:"The origins that may call, such as https://app.example.com, or * for any."`
	Methods       []string       `yaml:"methods,omitempty" enum:"GET,HEAD,OPTIONS,PUT,DELETE,POST,PATCH" help:"The methods that they may use. Browsers always allow GET, HEAD and POST."`
	Headers       []string       `yaml:"headers,omitempty" help:"The request headers that they may send, such as Authorization and Content-Type."`
	ExposeHeaders []string       `yaml:"expose-headers,omitempty" help:"The response headers that they may read."`
	Credentials   bool           `yaml:"credentials,omitempty" help:"Let them send cookies."`
	MaxAge        *time.Duration `yaml:"max-age,omitempty" help:"How long a browser may remember the answer to a preflight."`
}

// RateLimit is a token bucket in each of a gateway's Envoys.
type RateLimit struct {
	PerSecond int  `yaml:"per-second" help:"How many requests a second one Envoy takes from all callers together. The rest get 429."`
	Burst     *int `yaml:"burst,omitempty" help:"How many it takes at once after a quiet time. The default is per-second."`
}

// FilterServices returns the lower-case names of the services that filters call.
func FilterServices(filters []Filter, jwt *JWT) (names []string) {
	for _, filter := range filters {
		for _, name := range filter.Services {
			names = append(names, strings.ToLower(name))
		}
	}
	if jwt != nil && jwt.JWKSService != "" {
		names = append(names, strings.ToLower(jwt.JWKSService))
	}
	return names
}
