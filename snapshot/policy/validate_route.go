package policy

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

var (
	// parameterPattern is a name or value as it stands in a URL's query.
	parameterPattern = regexp.MustCompile(`^[A-Za-z0-9_.~!$'()*+,;:@%/?\[\]-]+$`)
	// reservedHeader matches the headers that frame a message or steer a proxy.
	reservedHeader = regexp.MustCompile(`(?i)^(content-length|transfer-encoding|connection|upgrade|te|x-rollcall-.*|x-envoy-.*)$`)
	// oldFormat matches the formats that Envoy respells in a header's value even when they are escaped.
	oldFormat = regexp.MustCompile(`%(PER_REQUEST_STATE|UPSTREAM_METADATA|DYNAMIC_METADATA)\(`)
)

const unknownSubset = "%q is not among this service's subsets"

func (r Route) check(c checker, s Service) {
	r.checkMatch(c)
	hasOptions := !reflect.ValueOf(r.RouteOptions).IsZero()
	destinations := countTrue(r.To != "", len(r.Split) > 0, r.Service != "")
	c.require(destinations <= 1, "takes only one of to, split and service")
	c.require(destinations > 0 || hasOptions, "needs to, split or service, or something to do such as timeouts")
	c.require(s.Protocol != TCP || (r.MatchesAll() && !hasOptions), "takes only to, split or service with protocol: tcp")
	c.at("to").require(r.To == "" || s.Subsets[r.To] != nil, unknownSubset, r.To)
	total := 0
	for name, weight := range sorted(r.Split) {
		c.at("split").at(name).require(s.Subsets[name] != nil, unknownSubset, name)
		between(c.at("split").at(name), &weight, 0, maxWeight)
		total += weight
	}
	c.at("split").require(len(r.Split) == 0 || total != 0, "needs a weight above 0")
	if r.Service != "" {
		c.at("service").name(r.Service)
	}
	r.checkOptions(c)
	r.Mirror.check(c.at("mirror"), s)
}

// checkTargets keeps routes from naming the service that has them, and copies from going where the request does.
func (s Service) checkTargets(c checker, name string) {
	for i, route := range s.Routes {
		at := c.at("routes").index(i)
		at.at("service").require(route.Service == "" || !strings.EqualFold(route.Service, name), "must be another service")
		if mirror := route.Mirror; mirror != nil {
			at.at("mirror").require(!strings.EqualFold(mirror.Service, cmp.Or(route.Service, name)) && route.Weights()[mirror.Subset] == 0,
				"leads where the route does, so each request would arrive twice")
			at.at("mirror").require(mirror.Subset == "" || route.Service != "" || len(route.Weights()) > 0,
				"needs to or split beside it, or the subset would get requests as well as their copies")
		}
	}
}

func (r Route) checkMatch(c checker) {
	checkEach(c.at("headers"), r.Headers, func(value string, c checker) {
		c.require(value != "", "needs a value to match")
		c.text(value)
	})
	for name := range sorted(r.Headers) {
		c.at("headers").at(name).token(name)
	}
	c.at("path-prefix").require(r.PathPrefix == "" || pathPattern.MatchString(r.PathPrefix), "must be a path that starts with /")
	for name, value := range sorted(r.Query) {
		c.at("query").at(name).require(fits(parameterPattern, name) && fits(parameterPattern, value),
			"needs a name and a value as a URL spells them, such as q: a%%20b")
	}
}

func (r Route) checkOptions(c checker) {
	c.at("timeouts").at("request").optionalDuration(r.Timeouts.Request)
	c.at("timeouts").at("per-try").optionalDuration(r.Timeouts.PerTry)
	c.at("timeouts").at("idle").optionalDuration(r.Timeouts.Idle)
	r.Retries.check(c.at("retries"))
	if hedge := c.at("hedge-after"); r.HedgeAfter != nil {
		hedge.duration(r.HedgeAfter)
		hedge.require(nilIfZero(r.Timeouts.PerTry) == nil, "takes the place of timeouts.per-try; remove one")
		hedge.require(r.Retries.Count == nil || *r.Retries.Count > 0, "needs a retries.count above 0")
		hedge.require(len(r.Methods) == 0 || slices.ContainsFunc(r.Methods, func(m string) bool { return slices.Contains(SafeMethods, m) }),
			"applies only to GET, HEAD and OPTIONS, and the route matches none of them")
	}
	if rewrite := c.at("rewrite-prefix"); r.RewritePrefix != "" {
		rewrite.prefix(r.RewritePrefix)
		// Otherwise a caller could complete the last segment, and so reach a path beside the intended one.
		rewrite.require(strings.HasSuffix(r.RewritePrefix, "/") && strings.HasSuffix(cmp.Or(r.PathPrefix, "/"), "/"),
			"must end with /, and so must path-prefix")
	}
	r.HeaderEdits.check(c)
	if r.Delay != nil {
		c.at("delay").at("for").duration(&r.Delay.For)
		between(c.at("delay").at("percent"), r.Delay.Percent, 0, 100)
	}
	if r.Abort != nil {
		between(c.at("abort").at("status"), &r.Abort.Status, 400, 599)
		between(c.at("abort").at("percent"), r.Abort.Percent, 0, 100)
	}
}

func (m *Mirror) check(c checker, s Service) {
	if m == nil {
		return
	}
	c.require((m.Subset == "") != (m.Service == ""), "needs either subset or service")
	between(c.at("percent"), m.Percent, 0, 100)
	if m.Service != "" {
		c.at("service").name(m.Service)
	}
	if m.Subset != "" {
		c.at("subset").require(s.Subsets[m.Subset] != nil, unknownSubset, m.Subset)
		c.at("subset").require(s.SubsetFallback != nil && !*s.SubsetFallback,
			"needs subset-fallback: false on the service, or copies would reach the live instances while the subset is empty")
	}
}

func (e HeaderEdits) check(c checker) {
	e.RequestHeaders.check(c.at("request-headers"))
	e.ResponseHeaders.check(c.at("response-headers"))
}

func (e HeaderEdit) check(c checker) {
	editable := func(c checker, name string) {
		c.requiredToken(name)
		c.require(!reservedHeader.MatchString(name), "%s belongs to the proxy", name)
	}
	checkEach(c.at("set"), e.Set, func(value string, c checker) {
		c.require(value != "" && value == strings.TrimSpace(value), "needs a value, with no space at either end")
		c.require(!oldFormat.MatchString(value), "holds one of Envoy's metadata formats, which cannot be sent as plain text")
		c.text(value)
	})
	for name := range sorted(e.Set) {
		editable(c.at("set").at(name), name)
	}
	for i, name := range e.Remove {
		editable(c.at("remove").index(i), name)
	}
}

func countTrue(conditions ...bool) int {
	return len(slices.DeleteFunc(conditions, func(holds bool) bool { return !holds }))
}
