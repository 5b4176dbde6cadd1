package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Route says where the requests that match it go, and what happens to them on the way.
type Route struct {
	Headers    map[string]string `yaml:"headers,omitempty" help:"Match requests that have all these headers with exactly these values."`
	PathPrefix string            `yaml:"path-prefix,omitempty" help:"Match requests whose path starts with this."`
	Methods    []string          `yaml:"methods,omitempty" enum:"GET,HEAD,OPTIONS,PUT,DELETE,POST,PATCH" help:"Match requests with one of these methods."`
	Query      map[string]string `yaml:"query,omitempty" help:"Match requests that have all these query parameters with exactly these values, as the URL spells them."`

	To      string         `yaml:"to,omitempty" help:"The subset that gets the requests."`
	Split   map[string]int `yaml:"split,omitempty" help:"Subsets and their weights, instead of to."`
	Service string         `yaml:"service,omitempty" help:"Another service that gets the requests, instead of to. Its settings apply, and the subsets of its route for all requests."`

	RouteOptions `yaml:",inline"`
}

// RouteOptions are the parts of a route that need a proxy to read requests.
type RouteOptions struct {
	Timeouts      RouteTimeouts  `yaml:"timeouts,omitempty" help:"Timeouts for this route. They override the service's key by key."`
	Retries       Retries        `yaml:"retries,omitempty" help:"Retries for this route. They override the service's key by key."`
	HedgeAfter    *time.Duration `yaml:"hedge-after,omitempty" help:"Send a GET, HEAD or OPTIONS to one more instance each time this long passes with no answer, and take the first answer. At most twice, unless the route has a retries.count."`
	RewritePrefix string         `yaml:"rewrite-prefix,omitempty" help:"Put this in place of path-prefix. Both must end with a slash."`
	HeaderEdits   `yaml:",inline"`
	Mirror        *Mirror `yaml:"mirror,omitempty" help:"Send copies of requests elsewhere too, and drop the answers. Only GET, HEAD and OPTIONS are copied, unless the route lists methods."`
	Delay         *Delay  `yaml:"delay,omitempty" help:"Hold requests back, to test their callers."`
	Abort         *Abort  `yaml:"abort,omitempty" help:"Answer requests with an error instead of sending them on."`
}

// RouteTimeouts are the Timeouts that belong to a request rather than a connection.
type RouteTimeouts struct {
	Request *time.Duration `yaml:"request,omitempty" help:"For the whole response, retries included. 0s is no limit."`
	PerTry  *time.Duration `yaml:"per-try,omitempty" help:"For each attempt's response to begin. 0s is no limit."`
	Idle    *time.Duration `yaml:"idle,omitempty" help:"For a request or stream on which nothing is sent either way."`
}

// HeaderEdits change the headers of an exchange.
type HeaderEdits struct {
	RequestHeaders  HeaderEdit `yaml:"request-headers,omitempty" help:"Change the headers that the instance gets."`
	ResponseHeaders HeaderEdit `yaml:"response-headers,omitempty" help:"Change the headers that the caller gets."`
}

// HeaderEdit changes the headers of one message.
type HeaderEdit struct {
	Set    map[string]string `yaml:"set,omitempty" secret:"true" help:"Headers to add or replace. The values are plain text."`
	Remove []string          `yaml:"remove,omitempty" help:"Headers to remove."`
}

// Mirror names a subset or a service, not both.
type Mirror struct {
	Subset  string   `yaml:"subset,omitempty" help:"The subset that gets the copies. The service must set subset-fallback to false."`
	Service string   `yaml:"service,omitempty" help:"Another service that gets the copies, instead of subset."`
	Percent *float64 `yaml:"percent,omitempty" help:"The share of requests to copy. The default is 100."`
}

// Delay is an injected wait.
type Delay struct {
	For     time.Duration `yaml:"for" help:"How long a request waits."`
	Percent *float64      `yaml:"percent,omitempty" help:"The share of requests that wait. The default is 100."`
}

// Abort is an injected error.
type Abort struct {
	Status  int      `yaml:"status" help:"The HTTP status, from 400 to 599."`
	Percent *float64 `yaml:"percent,omitempty" help:"The share of requests that get it. The default is 100."`
}

// SafeMethods are those whose requests may be sent twice at once.
var SafeMethods = []string{"GET", "HEAD", "OPTIONS"}

// MatchesAll reports whether the route takes every request.
func (r Route) MatchesAll() bool {
	return len(r.Headers)+len(r.Methods)+len(r.Query) == 0 && len(r.PathPrefix) <= 1
}

// Weights returns the route's subsets with their weights.
func (r Route) Weights() map[string]int {
	if r.To != "" {
		return map[string]int{r.To: 1}
	}
	return r.Split
}

// Rule is a route with all that other entries of the policy decide about it.
type Rule struct {
	Route
	// Destination is the lower-case name of the service that gets the requests, or empty for the route's own.
	Destination string
	// Subsets are the destination's, with their weights. With none, any instance may get a request.
	Subsets map[string]int
	// Settings are the destination's, with the route's timeouts and retries.
	Settings *Settings
	// SendsInstanceHost is the destination's.
	SendsInstanceHost bool
}

// Rules returns the routes of a Policy's service in order. The last matches every request.
func (s *Service) Rules() []Rule {
	if last := len(s.rules) - 1; last >= 0 && s.rules[last].MatchesAll() {
		return s.rules
	}
	return append(slices.Clip(s.rules), Rule{Settings: &s.Settings, SendsInstanceHost: s.SendsInstanceHost()})
}

// IsDestination reports whether another service's route leads to this one.
func (s *Service) IsDestination() bool { return s.isDestination }

// HasTimeouts reports whether a proxy may stop waiting for one of the service's instances to answer.
func (s *Service) HasTimeouts() bool { return s.timedByRoute || s.Timeouts.limitAnswers() }

func (t Timeouts) limitAnswers() bool { return *t.Request > 0 || *t.PerTry > 0 }

// resolveRoutes makes each service's rules, from the services as the files give them. A destination that no file
// names gets an entry, since its clusters depend on the routes that lead to it.
func (p *Policy) resolveRoutes(defaults Settings, given map[string]Service) {
	for name, service := range given {
		for _, route := range service.Routes {
			destination, subsets := follow(given, name, route)
			timeouts := Timeouts{Request: route.Timeouts.Request, PerTry: route.Timeouts.PerTry, Idle: route.Timeouts.Idle}
			settings := effective(defaults, overlay(given[destination].Settings, Settings{Timeouts: timeouts, Retries: route.Retries}))
			target := cmp.Or(p.services[destination], &Service{Settings: p.unnamed.Settings})
			p.services[destination] = target
			target.timedByRoute = target.timedByRoute || settings.Timeouts.limitAnswers() || route.HedgeAfter != nil
			rule := Rule{Route: route, Subsets: subsets, Settings: &settings, SendsInstanceHost: target.SendsInstanceHost()}
			if destination != name {
				rule.Destination, target.isDestination = destination, true
			}
			p.services[name].rules = append(p.services[name].rules, rule)
		}
	}
}

// follow finds where a route ends. A request that passes to another service takes that one's route for all
// requests, so that it stays off a canary at 0%. A circle ends at the last service that is new.
func follow(services map[string]Service, name string, route Route) (destination string, subsets map[string]int) {
	seen := map[string]bool{}
	for route.Service != "" && !seen[strings.ToLower(route.Service)] {
		name, route = strings.ToLower(route.Service), Route{}
		seen[name] = true
		if routes := services[name].Routes; len(routes) > 0 && routes[len(routes)-1].MatchesAll() {
			route = routes[len(routes)-1]
		}
	}
	return name, route.Weights()
}
