package policy

import (
	"cmp"
	"math"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

// MaxRetries is the largest retries.count.
const MaxRetries = 20

const (
	maxDuration = 365 * 24 * time.Hour
	maxCount    = 1_000_000_000
	maxWeight   = 1_000_000
	// maxSubsets bounds the clusters of one service, and keeps the sum of a split's weights within 32 bits.
	maxSubsets = 100
	maxText    = 1024
)

var (
	tokenPattern  = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)
	pathPattern   = regexp.MustCompile(`^/[A-Za-z0-9_.~!$&'()*+,;=:@%/-]*$`)
	prefixPattern = regexp.MustCompile(`^(/[A-Za-z0-9_~-][A-Za-z0-9_.~-]*)*/?$`)
	queryPattern  = regexp.MustCompile(`^[!-~]*$`)
)

// Validate reports whatever a proxy would reject or could not act on. The loader checks enumerations, by their tags.
func (f File) Validate() []Problem {
	var problems []Problem
	root := checker{problems: &problems}
	if f.Defaults != nil {
		f.Defaults.check(root.at("defaults"))
	}
	if f.Telemetry != nil {
		f.Telemetry.check(root.at("telemetry"))
	}
	checkEach(root.at("services"), f.Services, Service.check)
	for name, service := range sorted(f.Services) {
		service.checkTargets(root.at("services").at(name), name)
		root.at("services").at(name).name(name)
	}
	claimPorts(root.at("services"), map[int]string{}, f.Services)
	f.Passthrough.check(root.at("passthrough"))
	checkEach(root.at("sidecars"), f.Sidecars, Sidecar.check)
	checkEach(root.at("gateways"), f.Gateways, Gateway.check)
	return problems
}

// checkEach checks the values of a map in whose keys letter case does not count.
func checkEach[V any](c checker, values map[string]V, check func(V, checker)) {
	seen := map[string]string{}
	for name, value := range sorted(values) {
		other, repeated := seen[strings.ToLower(name)]
		c.at(name).require(!repeated, "differs from %q only in letter case, which does not count", other)
		c.at(name).require(name != "", "needs a name")
		seen[strings.ToLower(name)] = name
		check(value, c.at(name))
	}
}

func (s Service) check(c checker) {
	s.Settings.check(c)
	s.Rollout.check(c.at("rollout"), s)
	s.checkAccess(c)
	c.at("subsets").require(len(s.Subsets) <= maxSubsets, "has more than %d subsets", maxSubsets)
	for name, metadata := range sorted(s.Subsets) {
		c.at("subsets").at(name).name(name)
		c.at("subsets").at(name).require(len(metadata) > 0, "needs the metadata that its instances have, such as version: v2")
	}
	for i, route := range s.Routes {
		route.check(c.at("routes").index(i), s)
		c.at("routes").index(i).require(i == len(s.Routes)-1 || !route.MatchesAll(),
			"matches every request, so it must be the last route")
	}
	between(c.at("local-port"), nilIfZero(&s.LocalPort), 1, math.MaxUint16)
	for i, endpoint := range s.Endpoints {
		host, _, err := address.ParseHostPort(endpoint.Address)
		if err == nil && host.IP.IsValid() {
			err = address.Check(host.IP, "")
		}
		c.at("endpoints").index(i).at("address").require(err == nil, "%v", err)
	}
}

func (s Settings) check(c checker) {
	keyed := nilIfZero(s.Hash) != nil
	c.at("balancing").require(s.Balancing != Hash || keyed, "hash needs a header or cookie beside it, as in hash: {header: X-User}")
	c.at("hash").require(s.Hash == nil || s.Balancing == Hash, "needs balancing: hash beside it")
	s.Hash.check(c.at("hash"))
	s.Sticky.check(c.at("sticky"))
	c.at("slow-start").optionalDuration(s.SlowStart)
	c.at("slow-start").require(nilIfZero(s.SlowStart) == nil || (s.Balancing != Hash && s.Balancing != Random),
		"works only with round-robin or least-request balancing")
	if s.HintHeader != nil {
		c.at("hint-header").token(*s.HintHeader)
	}
	between(c.at("zones").at("spill-below"), s.Zones.SpillBelow, 0, 100)
	s.checkFailover(c.at("failover"))

	timeouts := c.at("timeouts")
	timeouts.at("connect").duration(s.Timeouts.Connect)
	timeouts.at("request").optionalDuration(s.Timeouts.Request)
	timeouts.at("per-try").optionalDuration(s.Timeouts.PerTry)
	timeouts.at("idle").optionalDuration(s.Timeouts.Idle)
	timeouts.at("unacknowledged").optionalDuration(s.Timeouts.Unacknowledged)
	timeouts.at("idle-connection").optionalDuration(s.Timeouts.IdleConnection)

	s.Retries.check(c.at("retries"))

	limits := c.at("limits")
	between(limits.at("connections"), s.Limits.Connections, 1, maxCount)
	between(limits.at("connections-per-instance"), s.Limits.ConnectionsPerInstance, 1, maxCount)
	between(limits.at("requests"), s.Limits.Requests, 1, maxCount)
	between(limits.at("pending"), s.Limits.Pending, 1, maxCount)

	outliers := c.at("outliers")
	between(outliers.at("connect-failures"), s.Outliers.ConnectFailures, 0, maxCount)
	between(outliers.at("server-errors"), s.Outliers.ServerErrors, 0, maxCount)
	between(outliers.at("max-percent"), s.Outliers.MaxPercent, 0, 100)
	outliers.at("eject-for").duration(s.Outliers.EjectFor)

	s.HealthCheck.check(c.at("health-check"))
	s.TLS.check(c.at("tls"))
}

func (r Retries) check(c checker) {
	between(c.at("body-mib"), r.BodyMiB, 1, 1024)
	between(c.at("count"), r.Count, 0, MaxRetries)
	c.at("backoff").duration(r.Backoff)
	for i, status := range r.Statuses {
		between(c.at("statuses").index(i), &status, 400, 599)
	}
}

func (k *RequestKey) check(c checker) {
	if k != nil {
		c.require(k.Header == "" || k.Cookie == "", "takes a header or a cookie, not both")
		c.at("header").token(k.Header)
		c.at("cookie").token(k.Cookie)
	}
}

func (h *HealthCheck) check(c checker) {
	if h != nil {
		path, query, _ := strings.Cut(h.Path, "?")
		c.at("path").require(h.Path == "" || (pathPattern.MatchString(path) && queryPattern.MatchString(query)), "must be a path that starts with /")
		c.at("interval").duration(h.Interval)
		c.at("timeout").duration(h.Timeout)
		between(c.at("failures"), h.Failures, 1, maxCount)
	}
}

func (t UpstreamTLS) check(c checker) {
	c.require((t.CertFile == "") == (t.KeyFile == ""), "needs cert-file and key-file together")
	c.at("ca-file").text(t.CAFile)
	c.at("cert-file").text(t.CertFile)
	c.at("key-file").text(t.KeyFile)
	if t.ServerName != "" {
		c.at("server-name").name(t.ServerName)
	}
}

func (s Sidecar) check(c checker) {
	for i, service := range s.Services {
		c.at("services").index(i).name(service)
	}
	s.Passthrough.check(c.at("passthrough"))
	checkFilters(c.at("filters"), s.Filters)
	s.Telemetry.check(c)
}

func (g Gateway) check(c checker) {
	taken := map[string]string{}
	for i, exposure := range g.Expose {
		at := c.at("expose").index(i)
		at.at("service").name(exposure.Service)
		at.at("prefix").prefix(exposure.Prefix)
		exposure.check(at)
		for j, host := range exposure.Hosts {
			at.at("hosts").index(j).require(host == "*" || address.IsName(strings.TrimPrefix(host, "*.")),
				"%q must be a host name with no port, such as api.example.com or *.example.com", host)
		}
		for _, domain := range exposure.Domains() {
			place := domain + exposure.Root() + "/"
			at.require(taken[place] == "", "%s already leads to %s", place, taken[place])
			taken[place] = exposure.Service
		}
	}
	between(c.at("trusted-proxies"), &g.TrustedProxies, 0, 100)
	if g.TLS != nil {
		c.at("tls").require(g.TLS.CertFile != "" && g.TLS.KeyFile != "", "needs cert-file and key-file")
		c.at("tls").at("cert-file").text(g.TLS.CertFile)
		c.at("tls").at("key-file").text(g.TLS.KeyFile)
		c.at("tls").at("client-ca-file").text(g.TLS.ClientCAFile)
	}
	g.JWT.check(c.at("jwt"))
	g.CORS.check(c.at("cors"))
	g.RateLimit.check(c.at("rate-limit"))
	checkFilters(c.at("filters"), g.Filters)
	g.Telemetry.check(c)
}

func (t Telemetry) check(c checker) {
	if t.AccessLog != nil {
		c.at("access-log").at("path").text(t.AccessLog.Path)
	}
	if t.Tracing != nil {
		c.at("tracing").at("collector").name(t.Tracing.Collector)
		between(c.at("tracing").at("percent"), t.Tracing.Percent, 0, 100)
	}
}

func between[T cmp.Ordered](c checker, value *T, low, high T) {
	c.require(value == nil || (*value >= low && *value <= high), "must be from %v to %v", low, high)
}

// duration starts at a millisecond because Envoy rounds down to them, and takes 0 to mean no limit.
func (c checker) duration(value *time.Duration) { between(c, value, time.Millisecond, maxDuration) }

func (c checker) optionalDuration(value *time.Duration) { c.duration(nilIfZero(value)) }

func (c checker) name(name string) {
	c.require(address.IsName(name), "%q must be a name of %s", name, address.NameRule)
}

func (c checker) token(name string) {
	c.require(name == "" || fits(tokenPattern, name), "%q must be a name of letters, digits, '-', '_' and '.'", name)
	c.require(!strings.EqualFold(name, "host"), "cannot be Host, which names the service")
}

func (c checker) text(value string) {
	c.require(len(value) <= maxText && utf8.ValidString(value) && !strings.ContainsFunc(value, unicode.IsControl), "must be one line of at most %d bytes", maxText)
}

func (c checker) requiredToken(name string) {
	c.require(name != "", "needs a name")
	c.token(name)
}

func (c checker) requiredText(value string) {
	c.require(value != "", "needs a value")
	c.text(value)
}

func (c checker) prefix(path string) {
	c.require(prefixPattern.MatchString(path) && len(path) <= maxText, "must be a plain path that starts with /, such as /api/orders/")
}

// fits checks the length apart, since a pattern that counted it would take 200 KB in every sidecar.
func fits(pattern *regexp.Regexp, text string) bool {
	return len(text) <= 256 && pattern.MatchString(text)
}
