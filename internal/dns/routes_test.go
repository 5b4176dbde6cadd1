package dns

import (
	"testing"
	"time"

	"github.com/miekg/dns"
	"go.yaml.in/yaml/v3"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

func TestAnswersFollowRoutes(t *testing.T) {
	const stable, canary, other = "127.0.0.1", "127.0.0.2", "127.0.0.3"
	f := newFixture(t).listen()
	f.put(instance("orders", stable+":80", "version", "v1"), instance("orders", canary+":80", "version", "v2"), instance("orders", other+":80"))
	for _, c := range []struct{ keys, want string }{
		{"routes: [{split: {stable: 100, canary: 0}}]", stable},
		{"routes: [{split: {stable: 95, canary: 5}}]", stable + ", " + canary},
		{"routes: [{headers: {X-Canary: 'yes'}, to: canary}, {to: stable}]", stable},
		{"routes: [{headers: {X-Canary: 'yes'}, to: canary}]", stable + ", " + canary + ", " + other},
		{"routes: [{path-prefix: /api, split: {stable: 100, canary: 0}}]", stable + ", " + other},
		{"routes: [{path-prefix: /api, split: {stable: 100, canary: 0}}, {to: canary}]", canary},
		{"routes: [{split: {empty: 100, canary: 0}}]", stable + ", " + other},
		{"routes: [{to: empty}], subset-fallback: false", "NOERROR"},
	} {
		var file policy.File
		must(t, yaml.Unmarshal([]byte(`services: {orders: {
  subsets: {stable: {version: v1}, canary: {version: v2}, empty: {version: v3}}, `+c.keys+`}}`), &file))
		combined, problems := policy.Combine(file)
		if problems = append(problems, file.Validate()...); len(problems) > 0 {
			t.Fatal(problems)
		}
		f.catalog.SetPolicy(combined)
		time.Sleep(3 * reusePerEndpoint)
		t.Log(c.keys)
		f.expect("orders."+origin, dns.TypeA, c.want)
	}
}
