package snapshot

import (
	"cmp"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	xdstypev3 "github.com/cncf/xds/go/xds/type/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	jwtv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollcall-mesh/rollcall/snapshot/address"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

const (
	corsFilter      = "envoy.filters.http.cors"
	rateLimitFilter = "envoy.filters.http.local_ratelimit"
	jwtFilter       = "jwt"
	// ownFilterPrefix keeps the names of operators' filters apart from those that routes configure.
	ownFilterPrefix = "filter."
)

// ownFilters returns the filters that the policy gives in Envoy's own terms.
func (p *Proxy) ownFilters() []policy.Filter {
	if p.gateway != nil {
		return p.gateway.Filters
	}
	sidecar, _ := p.policy.Sidecar(p.class.Name)
	return sidecar.Filters
}

// policyFilters puts CORS first, because a preflight has no token and a page must be able to read a refusal.
func (p *Proxy) policyFilters() (filters []*hcmv3.HttpFilter) {
	if g := p.gateway; g != nil {
		if g.CORS != nil {
			filters = append(filters, httpFilter(corsFilter, &corsv3.Cors{}))
		}
		if g.RateLimit != nil {
			filters = append(filters, httpFilter(rateLimitFilter, rateLimit(g.RateLimit)))
		}
		if g.JWT != nil {
			filters = append(filters, httpFilter(jwtFilter, p.jwtAuthentication(g.JWT)))
		}
	}
	for _, filter := range p.ownFilters() {
		config, _ := structpb.NewStruct(filter.Config) // validation has tried it
		filters = append(filters, httpFilter(ownFilterPrefix+filter.Name,
			&xdstypev3.TypedStruct{TypeUrl: policy.TypeURLPrefix + filter.Message(), Value: config}))
	}
	return filters
}

// withoutOwnFilters keeps filters from a tunnel, which one that buffers would stall. Requests in a tunnel to a
// service pass them on their way back in. A tunnel that may leave the mesh keeps those that authorize.
func (p *Proxy) withoutOwnFilters(tunnel *routev3.Route) []*routev3.Route {
	if len(p.ownFilters()) == 0 {
		return []*routev3.Route{tunnel}
	}
	toService, inside := proto.CloneOf(tunnel), headerIs(":authority", matching(outsideHost))
	inside.InvertMatch = true
	toService.Match.Headers = append(toService.Match.Headers, inside)
	for _, filter := range p.ownFilters() {
		configureFilter(toService, ownFilterPrefix+filter.Name, filterOff())
		if !filter.IsAuthorization() {
			configureFilter(tunnel, ownFilterPrefix+filter.Name, filterOff())
		}
	}
	return []*routev3.Route{toService, tunnel}
}

var filterOff = sync.OnceValue(func() *anypb.Any {
	return pack(&routev3.FilterConfig{Disabled: true})
})

// filterClusters returns the clusters that the proxy's filters may call.
func (p *Proxy) filterClusters() (names []ClusterName) {
	var jwt *policy.JWT
	if p.gateway != nil {
		jwt = p.gateway.JWT
	}
	for _, service := range policy.FilterServices(p.ownFilters(), jwt) {
		names = append(names, ClusterName{Service: service}, ClusterName{Service: service, GRPC: true})
	}
	return names
}

func rateLimit(limit *policy.RateLimit) *ratelimitv3.LocalRateLimit {
	return &ratelimitv3.LocalRateLimit{
		StatPrefix: Gateway,
		TokenBucket: &typev3.TokenBucket{
			MaxTokens:     uint32(*cmp.Or(limit.Burst, &limit.PerSecond)),
			TokensPerFill: count(limit.PerSecond),
			FillInterval:  durationpb.New(time.Second),
		},
		FilterEnabled:  &corev3.RuntimeFractionalPercent{DefaultValue: share(nil)},
		FilterEnforced: &corev3.RuntimeFractionalPercent{DefaultValue: share(nil)},
	}
}

// jwtAuthentication requires a token of every request whose route does not say otherwise.
func (p *Proxy) jwtAuthentication(jwt *policy.JWT) *jwtv3.JwtAuthentication {
	provider := &jwtv3.JwtProvider{
		Issuer:    jwt.Issuer,
		Audiences: jwt.Audiences,
		// Envoy would also take a token from the query, where logs keep it.
		FromHeaders:         []*jwtv3.JwtHeader{{Name: "authorization", ValuePrefix: "Bearer "}},
		Forward:             true,
		JwksSourceSpecifier: &jwtv3.JwtProvider_LocalJwks{LocalJwks: file(jwt.JWKSFile)},
	}
	if service := strings.ToLower(jwt.JWKSService); service != "" {
		provider.JwksSourceSpecifier = &jwtv3.JwtProvider_RemoteJwks{RemoteJwks: &jwtv3.RemoteJwks{
			// The URI gives only the Host and the path. The cluster decides on TLS.
			HttpUri: &corev3.HttpUri{
				Uri:              "http://" + p.hostOf(service) + cmp.Or(jwt.JWKSPath, "/.well-known/jwks.json"),
				HttpUpstreamType: &corev3.HttpUri_Cluster{Cluster: service},
				Timeout:          durationpb.New(5 * time.Second),
			},
			// Fetching in the background keeps the last keys while the issuer is down.
			AsyncFetch: &jwtv3.JwksAsyncFetch{},
		}}
	}
	const name = "issuer"
	return &jwtv3.JwtAuthentication{
		Providers: map[string]*jwtv3.JwtProvider{name: provider},
		Rules: []*jwtv3.RequirementRule{{
			Match: prefixMatch(""),
			RequirementType: &jwtv3.RequirementRule_Requires{
				Requires: &jwtv3.JwtRequirement{RequiresType: &jwtv3.JwtRequirement_ProviderName{ProviderName: name}},
			},
		}},
	}
}

// isPlainHost reports whether Envoy takes a name as the host of a URI.
func isPlainHost(name string) bool {
	const longestLabel = 63
	return !invalidHost.MatchString(name) && !slices.ContainsFunc(strings.Split(name, "."), func(label string) bool { return len(label) > longestLabel })
}

// hostOf returns the Host for a proxy's own requests to a service: that of its first static endpoint, else its name.
func (p *Proxy) hostOf(service string) string {
	if endpoints := p.policy.Service(service).Endpoints; len(endpoints) > 0 {
		host, port, _ := address.ParseHostPort(endpoints[0].Address)
		if host.IP.IsValid() || isPlainHost(host.Name) {
			return strings.TrimSuffix(net.JoinHostPort(host.String(), strconv.Itoa(int(port))), ":443")
		}
	}
	if isPlainHost(service) {
		return service
	}
	return "localhost"
}

// withoutToken is read when the filter runs. Switching the filter off instead would go by a request's first route,
// which is not its last if its slashes are then merged.
var withoutToken = sync.OnceValue(func() *anypb.Any {
	return pack(&jwtv3.PerRouteConfig{RequirementSpecifier: &jwtv3.PerRouteConfig_Disabled{Disabled: true}})
})

// corsConfig is a virtual host's part of CORS.
func corsConfig(cors *policy.CORS) map[string]*anypb.Any {
	if cors == nil {
		return nil
	}
	config := &corsv3.CorsPolicy{
		AllowMethods:                 strings.Join(cors.Methods, ","),
		AllowHeaders:                 strings.Join(cors.Headers, ","),
		ExposeHeaders:                strings.Join(cors.ExposeHeaders, ","),
		AllowCredentials:             wrapperspb.Bool(cors.Credentials),
		ForwardNotMatchingPreflights: wrapperspb.Bool(false),
	}
	for _, origin := range cors.Origins {
		config.AllowOriginStringMatch = append(config.AllowOriginStringMatch, exactly(strings.ToLower(origin)))
	}
	if cors.MaxAge != nil {
		config.MaxAge = strconv.Itoa(int(cors.MaxAge.Seconds()))
	}
	return map[string]*anypb.Any{corsFilter: pack(config)}
}

// configureFilter gives one route its own configuration of a filter. Routes may share the map that they had.
func configureFilter(route *routev3.Route, filter string, config *anypb.Any) {
	configs := map[string]*anypb.Any{filter: config}
	for name, other := range route.TypedPerFilterConfig {
		configs[name] = cmp.Or(configs[name], other)
	}
	route.TypedPerFilterConfig = configs
}

// quotesNoValue matches the parts of Envoy's reasons that name only types, fields and files.
var quotesNoValue = regexp.MustCompile(`Didn't find a registered implementation for '[\w.-]*' with type URL: '[\w./]*'|` +
	`\b\w+ValidationError\.\w+|Invalid path: /[\w./-]+|invalid local jwks|Unable to parse JSON as proto|script load error`)

// WithoutValues returns what may be shown of the reason for which a proxy rejected a Confidential resource.
// Envoy quotes configuration in too many ways for the values to be found and struck out.
func WithoutValues(reason string) string {
	const rest = "the full reason may quote a secret, so it is only in the proxy's own log"
	return strings.Join(append(slices.Compact(quotesNoValue.FindAllString(reason, 10)), rest), "; ")
}
