package policy

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Values of Settings.MTLS.
const (
	Permissive = "permissive"
	Strict     = "strict"
)

// AnyApp in an allow list stands for every caller that has a certificate.
const AnyApp = "*"

// maxAllowed bounds the entries that a sidecar tries for each request.
const maxAllowed = 1000

// Access is what the inbound sidecars of a service's instances enforce.
type Access struct {
	Allow       AllowList     `yaml:"allow,omitempty" help:"The apps that may call, each as a name or with the requests that it may make. Others get 403. With no list any app may call, and with [] none."`
	AllowDryRun bool          `yaml:"allow-dry-run,omitempty" help:"Count the calls that allow would refuse, and let them through."`
	RateLimit   *InboundLimit `yaml:"rate-limit,omitempty" help:"How many requests each instance takes through its sidecar. The rest get 429."`
}

// AllowList is nil where there is none. An empty one allows nobody.
type AllowList []Allowed

// IsZero keeps YAML from leaving an empty list out.
func (l AllowList) IsZero() bool { return l == nil }

// Allowed is one entry of an allow list.
type Allowed struct {
	App        string   `yaml:"app" shorthand:"true" help:"The calling app, or * for any that has a certificate."`
	Methods    []string `yaml:"methods,omitempty" enum:"GET,HEAD,OPTIONS,PUT,DELETE,POST,PATCH" help:"The only methods that it may use."`
	PathPrefix string   `yaml:"path-prefix,omitempty" help:"The only path that it may call, with all below it. /orders covers /orders/1 but not /orders-admin."`
}

// InboundLimit is a token bucket in each instance's sidecar.
type InboundLimit struct {
	Requests   int            `yaml:"requests" help:"How many requests an instance takes in each period, and at most at once."`
	Per        *time.Duration `yaml:"per,omitempty" help:"The period. The default is 1s."`
	EachCaller bool           `yaml:"each-caller,omitempty" help:"Give each calling app a limit of its own, instead of one for all together."`
}

// Period is Per, or its default.
func (l InboundLimit) Period() time.Duration { return *cmp.Or(l.Per, new(time.Second)) }

// IsStrict reports whether proxies reach the service only by mutual TLS. Static endpoints have no sidecars.
func (s *Service) IsStrict() bool { return s.MTLS == Strict && len(s.Endpoints) == 0 }

// Refuses reports whether there is an allow list that is no dry run.
func (a Access) Refuses() bool { return a.Allow != nil && !a.AllowDryRun }

// HasRules reports whether there is anything for an inbound sidecar to enforce or count.
func (a Access) HasRules() bool { return a.Allow != nil || a.RateLimit != nil }

// Names reports whether the entry is for an app.
func (a Allowed) Names(app string) bool { return a.App == AnyApp || strings.EqualFold(a.App, app) }

// Root is the entry's path with no final slash, so it is empty for every path.
func (a Allowed) Root() string { return strings.TrimSuffix(a.PathPrefix, "/") }

// CoversAll reports whether the entry allows every request of its app.
func (a Allowed) CoversAll() bool { return len(a.Methods) == 0 && a.Root() == "" }

// Covers reports whether the entry allows a request of its app, as a sidecar would judge it.
func (a Allowed) Covers(method, path string) bool {
	path, _, _ = strings.Cut(path, "?")
	under := strings.HasPrefix(path+"/", a.Root()+"/") && !parentSegment.MatchString(path)
	return (len(a.Methods) == 0 || slices.Contains(a.Methods, method)) && (a.Root() == "" || under)
}

// ParentSegment matches within a path that some server would resolve to one outside its prefix.
const ParentSegment = `(?i)(/|\\|%(25)*(2f|5c))(\.|%(25)*2e){2}([/\\;%]|$)`

var parentSegment = regexp.MustCompile(ParentSegment)

func (s Service) checkAccess(c checker) {
	const (
		needsSidecars = "needs inbound sidecars, which static endpoints do not have"
		needsHTTP     = "needs HTTP, and the service has protocol: tcp"
	)
	registered := len(s.Endpoints) == 0
	c.at("mtls").require(registered || s.MTLS != Strict, needsSidecars)
	c.at("allow").require(registered || s.Allow == nil, needsSidecars)
	c.at("allow").require(len(s.Allow) <= maxAllowed, "has more than %d entries", maxAllowed)
	c.at("allow-dry-run").require(!s.AllowDryRun || s.Allow != nil, "needs an allow list beside it; with allow: [] every call is counted")
	for i, entry := range s.Allow {
		at := c.at("allow").index(i)
		if entry.App != AnyApp {
			at.name(entry.App)
		}
		_, err := url.PathUnescape(entry.PathPrefix)
		plain := pathPattern.MatchString(entry.PathPrefix) && err == nil && !parentSegment.MatchString(entry.PathPrefix)
		at.at("path-prefix").require(entry.PathPrefix == "" || plain && len(entry.PathPrefix) <= maxText, "must be a path that starts with /, such as /orders")
		at.at("path-prefix").require(!strings.Contains(entry.PathPrefix, "*"), "takes no *: it covers all that is below it already")
		at.at("methods").require(entry.Methods == nil || len(entry.Methods) > 0, "needs a method; leave it out to allow all")
		at.require(entry.CoversAll() || s.Protocol != TCP, "has methods or a path-prefix, which "+needsHTTP)
	}
	if limit, at := s.RateLimit, c.at("rate-limit"); limit != nil {
		at.require(registered, needsSidecars)
		at.require(s.Protocol != TCP, needsHTTP)
		between(at.at("requests"), &limit.Requests, 1, maxCount)
		between(at.at("per"), limit.Per, 50*time.Millisecond, 24*time.Hour) // Envoy takes no shorter period
	}
}
