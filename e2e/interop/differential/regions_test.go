//go:build interop

package differential

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

// listed returns the ids in a reply, in order.
func (f facts) listed() (ids []string) {
	for name, value := range f {
		if strings.HasSuffix(name, "/instanceId") {
			ids = append(ids, strings.Trim(value, `="`))
		}
	}
	slices.Sort(ids)
	return ids
}

// A Java server and Rollcall both follow the same two regions. Rollcall is configured by importing the Java server's settings.
func TestRegionsAreListedAsOnEureka(t *testing.T) {
	us, ap := harness.NewServer(t, "--warm-up", "0"), harness.StartServer(t, "--warm-up", "0")
	java := programs.NewEurekaServer(t, slices.Concat(uncached, []string{
		"eureka.server.remote-region-registry-fetch-interval=1",
		"eureka.server.remote-region-urls-with-name.us=" + us.EurekaURL(),
		"eureka.server.remote-region-urls-with-name.ap=" + ap.EurekaURL(),
		"eureka.server.remote-region-app-whitelist.ap=CART,ASIA",
		"eureka.server.remote-region-app-whitelist.global=CART,ABROAD,TWIN",
	})...)
	// us and the Java server follow each other.
	us.WriteConfig(fmt.Sprintf("regions: {eu: {url: %q}}", java.EurekaURL())).Start()
	java.Start()
	properties := harness.WriteFile(t, "application.properties", "server.port=8761\n"+strings.Join(slices.DeleteFunc(slices.Clone(java.Properties),
		func(p string) bool { return !strings.Contains(p, "remote-region") }), "\n"))
	rollcall := harness.NewServer(t, "--warm-up", "0").WriteConfig(harness.Succeed(t, "import", properties)).Start()
	client := harness.NewClient(nil)
	client.Transport.(*http.Transport).DisableCompression = true
	p := &pair{"http://" + java.Addr, rollcall.URL, client, map[string]bool{}}

	sendTo := func(server string, r request) facts {
		f, _ := (&pair{server, server, client, nil}).send(t, r)
		return f
	}
	write := func(region *harness.Server, r request) {
		method, path, _ := strings.Cut(r.line, " ")
		harness.Must(t, harness.Request{Method: method, URL: region.URL + path, Header: http.Header{"Content-Type": {asJSON}}, Body: r.body}.Send().OK())
	}
	awaitListed := func(path string, want ...string) {
		t.Helper()
		harness.Eventually(t, func() error {
			if eureka, rollcall := p.send(t, get(path, asJSON)); !slices.Equal(eureka.listed(), want) || !slices.Equal(rollcall.listed(), want) {
				return fmt.Errorf("%s: Eureka lists %v and Rollcall %v, want %v", path, eureka.listed(), rollcall.listed(), want)
			}
			return nil
		})
	}
	compareReads := func() {
		t.Helper()
		for _, path := range []string{
			"apps", "apps?regions=", "apps?regions=us", "apps?regions=AP", "apps?regions=us,ap", "apps?regions=ap,nowhere", "apps?regions=nowhere",
			"apps?regions=us,%20ap", "apps/delta?regions=nowhere", "vips/cart", "vips/cart?regions=us", "vips/hidden", "svips/cart",
			"apps/CART", "apps/ABROAD", "apps/HIDDEN", "apps/NONE", "apps/ABROAD/us-abroad", "apps/ASIA/ap-asia", "apps/ASIA/none", "instances/ap-asia",
		} {
			p.agree(t, get(path, asJSON))
			p.agree(t, get(path, asXML))
		}
	}
	in := func(app, id string, changes ...field) request {
		return register(app, id, append(changes, field{"vipAddress", app}, field{"secureVipAddress", app})...)
	}

	p.agree(t, in("cart", "eu-cart"))
	write(us, in("cart", "us-cart"))
	write(us, in("abroad", "us-abroad", field{"status", "STARTING"}))
	write(us, in("hidden", "us-hidden"))
	write(ap, in("cart", "ap-cart", field{"metadata", fields{{"zone", "ap-1"}}}))
	write(ap, in("asia", "ap-asia"))
	awaitListed("apps", "ap-asia", "ap-cart", "eu-cart", "us-abroad", "us-cart")
	awaitListed("apps/HIDDEN", "us-hidden")
	compareReads()
	for _, regions := range []string{"us", "ap", "ap,us"} {
		// What a delta repeats depends on when each server fetched, but a client's copy must have the same hash.
		const hash = "/applications/apps__hashcode"
		if eureka, rollcall := p.send(t, get("apps/delta?regions="+regions, asJSON)); eureka[hash] != rollcall[hash] || eureka[hash] == "" {
			t.Errorf("the delta for %s has the hash %s on Eureka, and %s on Rollcall", regions, eureka[hash], rollcall[hash])
		}
	}

	t.Log("a Java region is followed without the regions that it follows")
	harness.Eventually(t, func() error {
		if got := sendTo(us.URL, get("apps", asJSON)).listed(); !slices.Equal(got, []string{"eu-cart", "us-abroad", "us-cart", "us-hidden"}) {
			return fmt.Errorf("us lists %v", got)
		}
		return nil
	})
	fromJava := sendTo(us.URL, get("apps/CART/eu-cart", asJSON))
	if diff := cmp.Diff(sendTo(rollcall.URL, get("apps/CART/eu-cart", asJSON)), fromJava); diff != "" {
		t.Errorf("an instance changed on its way from Java:\n%s", diff)
	}

	differs := func(name string, r request, fact, wantEureka, wantRollcall string) {
		t.Helper()
		harness.Eventually(t, func() error {
			if eureka, rollcall := p.send(t, r); eureka[fact] != wantEureka || rollcall[fact] != wantRollcall {
				return fmt.Errorf("%s: Eureka %q, Rollcall %q; want %q and %q", name, eureka[fact], rollcall[fact], wantEureka, wantRollcall)
			}
			return nil
		})
		p.seen[name] = true
	}
	clear(p.seen)
	differs("Fallback in deltas", get("apps/delta", asJSON), "/applications/apps__hashcode", `="STARTING_1_UP_3_"`, `="STARTING_1_UP_4_"`)
	seen := maps.Clone(p.seen)

	t.Log("instances come, go and are drained")
	p.agree(t, in("abroad", "eu-abroad"))
	p.agree(t, get("apps/ABROAD", asJSON))
	p.agree(t, remove("abroad/eu-abroad"))
	write(ap, in("cart", "ap-next"))
	write(ap, remove("cart/ap-cart"))
	write(us, put("cart/us-cart/status?value=OUT_OF_SERVICE"))
	write(us, in("twin", "twin", field{"hostName", "us"}))
	awaitListed("apps", "ap-asia", "ap-next", "eu-cart", "twin", "us-abroad", "us-cart")
	compareReads()

	p.seen = seen
	write(ap, remove("asia/ap-asia"))
	differs("An emptied app", get("apps?regions=ap", asJSON), "/applications/application/application[ASIA]/name", `="ASIA"`, "")
	p.send(t, in("twin", "twin", field{"hostName", "eu"}))
	differs("One id in two regions", get("apps?regions=us", asJSON), "/applications/application/application[TWIN]/instance/instance[twin]/hostName", `="us"`, `="eu"`)
	if diff := cmp.Diff(documented(t, "regions.md"), slices.Sorted(maps.Keys(p.seen))); diff != "" {
		t.Errorf("the differences in docs/regions.md are not the ones seen (-documented +seen):\n%s", diff)
	}
}
