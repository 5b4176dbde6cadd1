//go:build interop

package differential

import (
	"encoding/json"
	"fmt"
	"html"
	"math/rand/v2"
	"net/url"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/seed"
)

var (
	apps  = []string{"cart", "Order-Service", "PAY_2.0"}
	vips  = []string{"cart", "cart,shop", "Shop", "orders:8080", "a, b"}
	texts = []string{"plain", "two words", `"quoted" & <marked> 'up'`, "naïve 日本語", `back\slash`, "a=b;c,d", "%41+", "${HOME}"}
	keys  = []string{"zone", "management.port", "snake_case", "cost$", "with space", "a/b", "clé", "Upper-Case"}
)

// slot is one instance's state, known just well enough to steer clear of the differences in effect.
type slot struct {
	app, id       string
	live, tied    bool
	own, override string
	dirty         int64
}

func (s *slot) path() string { return s.app + "/" + url.PathEscape(s.id) }

type generator struct {
	*rand.Rand
	slots []*slot
}

func newGenerator(round uint64) *generator {
	g := &generator{Rand: seed.Rand(round)}
	for i, id := range []string{"host-a:cart:8080", "i-0abc", "10.0.0.1::x", "with space", "Mixed+Case", "né#1", "plain"} {
		g.slots = append(g.slots, &slot{app: apps[i%len(apps)], id: id, dirty: 1_700_000_000_000})
	}
	return g
}

func (g *generator) pick(options ...string) string { return options[g.IntN(len(options))] }
func (g *generator) oneIn(n int) bool              { return g.IntN(n) == 0 }

// step returns a write and some reads.
func (g *generator) step() []request {
	s := g.slots[g.IntN(len(g.slots))]
	return []request{g.write(s), get("apps/"+s.path(), g.pick(asJSON, asJSON, asXML)), g.read(s), g.read(s)}
}

func (g *generator) cancelAll() []request {
	var requests []request
	for _, s := range g.slots {
		requests = append(requests, remove(s.path()))
	}
	return append(requests, get("apps", asJSON), get("apps/delta", asXML))
}

func (g *generator) read(s *slot) request {
	path := g.pick("apps", "apps/", "apps?regions=elsewhere", "apps/delta", "apps/delta?regions=a,b", "apps/"+s.app,
		"instances/"+url.PathEscape(s.id), g.pick("vips/", "svips/")+g.pick("cart", "shop", "Shop", "orders:8080", "a", "b", "%20b"))
	r := get(g.pick("", "v2/")+path, g.pick(asJSON, asJSON, asXML, "*/*", "", asJSON+";charset=UTF-8"))
	if g.oneIn(2) {
		r = r.with("Accept-Encoding", "gzip")
	}
	if g.oneIn(5) {
		r = r.with("X-Eureka-Accept", "compact")
	}
	return r
}

func (g *generator) write(s *slot) request {
	switch roll := g.IntN(12); {
	case roll == 0:
		s.live, s.override = false, ""
		return remove(s.path())
	case roll <= 2:
		status, dirty := g.pick("UP", "DOWN"), s.dirty+g.Int64N(3)-1
		if dirty == s.dirty && (s.tied || s.own == "STARTING") {
			status = s.own
		}
		return put(s.path() + g.pick("", fmt.Sprintf("?status=%s&lastDirtyTimestamp=%d", status, dirty)))
	case roll <= 4 && (!s.live || s.own == "UP" && s.override == ""):
		value := g.pick("OUT_OF_SERVICE", "OUT_OF_SERVICE", "DOWN", "STARTING")
		if s.live {
			s.override = value
		}
		return put(s.path() + "/status?value=" + value)
	case roll <= 6 && s.own != "":
		s.override = ""
		return remove(s.path() + "/status?value=" + s.own)
	case roll == 7:
		return put(s.path() + "/metadata?" + url.Values{g.pick(keys...): {g.pick(texts...), "ignored"}, g.pick(keys...): {g.pick(texts...)}}.Encode())
	default:
		return g.register(s)
	}
}

func (g *generator) register(s *slot) request {
	status, override, dirty := g.pick("UP", "UP", "UP", "DOWN", "STARTING"), "UNKNOWN", s.dirty+g.Int64N(3)-1
	if !s.live && g.oneIn(6) {
		override, s.override = "OUT_OF_SERVICE", "OUT_OF_SERVICE"
	}
	if !s.live || dirty >= s.dirty {
		s.tied = dirty == s.dirty && (s.tied || status != s.own)
		s.live, s.own, s.dirty = true, status, dirty
	}
	center := fields{{"@class", "com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo"}, {"name", g.pick("MyOwn", "Netflix")}}
	if g.oneIn(3) {
		center = fields{{"@class", "com.netflix.appinfo.AmazonInfo"}, {"name", "Amazon"}, {"metadata", g.some(fields{
			{"instance-id", "i-" + s.app}, {"availability-zone", "us-east-1a"}, {"ami-id", "ami-1"}, {"local-ipv4", "127.0.0.1"},
			{"public-ipv4", "127.0.0.2"}, {"public-hostname", "localhost"}, {"local-hostname", "localhost"}, {"vpc-id", "vpc-1"},
		})}}
	}
	var metadata fields
	for _, key := range keys {
		metadata = append(metadata, field{key, g.pick(texts...)})
	}
	instance := append(fields{
		{"instanceId", s.id}, {"hostName", "localhost"}, {"app", s.app}, {"ipAddr", "127.0.0.1"}, {"status", status},
		{g.pick("overriddenstatus", "overriddenStatus"), override}, {"dataCenterInfo", center}, {"lastDirtyTimestamp", g.number(dirty)},
	}, g.some(fields{
		{"sid", g.pick("na", "unknown", "s1")}, {"countryId", g.number(g.Int64N(50))}, {"metadata", g.some(metadata)},
		{"port", g.port()}, {"securePort", g.port()}, {"vipAddress", g.pick(vips...)}, {"secureVipAddress", g.pick(vips...)},
		{"leaseInfo", g.some(fields{{"renewalIntervalInSecs", g.number(g.Int64N(60))}, {"durationInSecs", g.number(600 * g.Int64N(3))}})},
		{"appGroupName", "GROUP"}, {"asgName", "cart-v001"}, {"homePageUrl", "http://localhost/?a=1&b=2"},
		{"statusPageUrl", "http://localhost/info"}, {"healthCheckUrl", "http://localhost/health"},
		{"secureHealthCheckUrl", "https://localhost/health"}, {"lastUpdatedTimestamp", g.number(5)},
		{"isCoordinatingDiscoveryServer", "false"}, {"somethingNew", "ignored"},
	})...)
	if g.oneIn(3) {
		return post(s.app, asXML, asElement("instance", instance))
	}
	return post(s.app, g.pick(asJSON, asJSON+"; charset=UTF-8"), asObject(fields{{"instance", instance}}))
}

func (g *generator) number(n int64) any {
	if g.oneIn(2) {
		return fmt.Sprint(n)
	}
	return n
}

func (g *generator) port() fields {
	var enabled any = g.oneIn(2)
	if g.oneIn(2) {
		enabled = fmt.Sprint(enabled)
	}
	return fields{{"$", g.number(g.Int64N(65536))}, {"@enabled", enabled}}
}

func (g *generator) some(all fields) (some fields) {
	for _, f := range all {
		if !g.oneIn(3) {
			some = append(some, f)
		}
	}
	return some
}

// fields is an object that keeps its order, on which Eureka's parsers depend.
type fields []field

type field struct {
	name  string
	value any
}

func asObject(value any) string {
	object, ok := value.(fields)
	if !ok {
		text, _ := json.Marshal(value)
		return string(text)
	}
	var members []string
	for _, f := range object {
		members = append(members, asObject(f.name)+":"+asObject(f.value))
	}
	return "{" + strings.Join(members, ",") + "}"
}

var xmlName = strings.NewReplacer("_", "__", "$", "_-", " ", "_.0020", "/", "_.002f")

func asElement(name string, value any) string {
	object, ok := value.(fields)
	if !ok {
		object = fields{{"$", value}}
	}
	attributes, content := "", ""
	for _, f := range object {
		switch {
		case f.name == "$":
			content += html.EscapeString(fmt.Sprint(f.value))
		case f.name[0] == '@':
			attributes += fmt.Sprintf(` %s="%v"`, f.name[1:], f.value)
		default:
			content += asElement(f.name, f.value)
		}
	}
	return fmt.Sprintf("<%s%s>%s</%[1]s>", xmlName.Replace(name), attributes, content)
}
