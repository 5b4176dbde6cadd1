package eureka_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
	"github.com/rollcall-mesh/rollcall/registry/eureka/lists"
)

func TestEveryRouteAsksForWhatItNeeds(t *testing.T) {
	var refuse bool
	var asked eureka.Need
	s := newServer(t, eureka.Options{Authorize: func(_ *http.Request, need eureka.Need) (string, error) {
		if asked = need; refuse {
			return "", &eureka.Refusal{Status: http.StatusUnauthorized, Message: "who are you?", Challenge: "Basic"}
		}
		return "", nil
	}})
	s.register("cart", "a", "")
	before := s.registry.Entries()
	refuse = true
	for line, want := range map[string]eureka.Action{
		"GET apps": eureka.Read, "HEAD apps/delta": eureka.Read, "GET apps/cart": eureka.Read, "GET apps/cart/a": eureka.Read,
		"GET instances/a": eureka.Read, "GET vips/x": eureka.Read, "GET svips/x": eureka.Read, "GET status": eureka.Read, "GET lastn": eureka.Read,
		"POST apps/cart": eureka.Register, "PUT apps/cart/a": eureka.Renew, "DELETE apps/cart/a": eureka.Cancel,
		"PUT apps/cart/a/status?value=DOWN": eureka.ChangeStatus, "DELETE apps/cart/a/status": eureka.ChangeStatus,
		"PUT asg/x/status": eureka.ChangeStatus, "PUT apps/cart/a/metadata?a=b": eureka.EditMetadata,
		"POST peerreplication/batch/": eureka.Replicate,
	} {
		w := s.do(strings.NewReplacer(" lastn", " /lastn", " ", " /eureka/").Replace(line), "not even read")
		onInstance := strings.Contains(line, "cart/a") && want != eureka.Read
		if w.Code != http.StatusUnauthorized || w.Header().Get("WWW-Authenticate") != "Basic" || asked.Action != want || (asked.Stored != nil) != onInstance {
			t.Errorf("%s: status %d after asking for %+v", line, w.Code, asked)
		}
	}
	if !slices.Equal(before, s.registry.Entries()) {
		t.Error("a refused request changed the registry")
	}
}

func TestARegistrationIsJudgedByTheNamesItTakesAndGivesUp(t *testing.T) {
	var names []string
	s := newServer(t, eureka.Options{Authorize: func(_ *http.Request, need eureka.Need) (string, error) {
		if need.Sent != nil && need.Sent.SecureVIPAddress == "Payments" {
			names = []string{need.Stored.VIPAddress, need.Sent.VIPAddress}
			return "", errors.New("not yours")
		}
		return "team", nil
	}})
	var origins []registry.Origin
	s.registry.Follow(nil, func(event registry.Event) { origins = append(origins, event.Origin) })
	s.register("cart", "a", `,"vipAddress":"Cart:80, shop"`)
	s.expect(http.StatusForbidden, "POST /eureka/apps/cart", registration("cart", "a", `,"vipAddress":"cart","secureVipAddress":"Payments"`))
	if got, want := fmt.Sprint(names, origins), "[Cart:80, shop cart] [{client team 127.0.0.9}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestDelegatesTakeWritesAndReplication(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request, path string, origin registry.Origin) error {
		body, err := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %s %s%s", origin.Source, path, r.Header.Get("Content-Encoding"), body)
		return err
	}
	s := newServer(t, eureka.Options{Forward: echo, Replication: echo, Replicas: func() []eureka.Replica {
		return []eureka.Replica{{URL: "http://a/", Available: true}, {URL: "http://b/"}}
	}})
	body := registration("cart", "a", "")
	for _, c := range [][2]string{
		{s.expect(http.StatusOK, "POST /v2/apps/cart", gzipped(body), "Content-Encoding", "gzip"), "client apps/cart " + body},
		{s.expect(http.StatusOK, "PUT /eureka/apps/cart/a%20b%25/status?value=UP", ""), "client apps/cart/a%20b%25/status "},
		{s.expect(http.StatusOK, "POST /eureka/peerreplication/batch/", "{}"), "peer batch {}"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
	s.expectList("/eureka/apps", "")
	const replicas = `{"available-replicas":"http://a/,","registered-replicas":"http://a/, http://b/","unavailable-replicas":"http://b/,"}`
	if got := s.expect(http.StatusOK, "GET /eureka/status", ""); !strings.Contains(got, replicas) {
		t.Errorf("got %s", got)
	}
}

func TestAViewReadsItsOwnListsAndWritesToTheRegistry(t *testing.T) {
	cache := lists.New()
	view := newServer(t, eureka.Options{Prefix: "/views/web", Lists: cache})
	view.expect(http.StatusNoContent, "POST /views/web/eureka/apps/cart", registration("cart", "a", ""))
	view.expectList("/views/web/eureka/apps", "")
	cache.Put(view.registry.Get(registry.NewKey("cart", "a")))
	view.expectList("/views/web/eureka/apps/delta", "UP_1_", "ADDED CART/a UP")
}

func TestOnlyReadsOfListsSaySo(t *testing.T) {
	var asked eureka.Need
	s := newServer(t, eureka.Options{Authorize: func(_ *http.Request, need eureka.Need) (string, error) {
		asked = need
		return "", nil
	}})
	for path, want := range map[string]bool{
		"/eureka/apps": true, "/eureka/apps/": true, "/eureka/v2/apps/delta": true, "/eureka/apps/ORDERS": true, "/eureka/apps/apps/": true,
		"/eureka/vips/orders": true, "/eureka/svips/orders": true,
		"/eureka/apps/ORDERS/a": false, "/eureka/apps/vips/a": false, "/eureka/instances/apps": false, "/eureka/status": false, "/lastn": false,
	} {
		asked.List = !want
		if s.do("GET "+path, ""); asked.List != want {
			t.Errorf("%s: want %v", path, want)
		}
	}
}

func TestAnInstanceThatArrivesDuringCatchUpIsAuthorizedAgain(t *testing.T) {
	reg := registry.New(registry.Options{})
	var calls []string
	s := newServer(t, eureka.Options{
		Registry: reg,
		Authorize: func(_ *http.Request, need eureka.Need) (string, error) {
			if need.Stored != nil {
				return "", io.ErrClosedPipe
			}
			return "", nil
		},
		OnDenied: func() { calls = append(calls, "denied") },
		OnFetch:  []func(*http.Request){func(*http.Request) { calls = append(calls, "fetch") }},
		CatchUp: func(_ context.Context, missing bool) error {
			calls = append(calls, fmt.Sprint("catch up ", missing))
			reg.Replace(&registry.Instance{Key: registry.NewKey("cart", "a")}, "", registry.Origin{})
			return nil
		},
	})
	s.expect(http.StatusForbidden, "DELETE /eureka/apps/cart/a", "")
	s.expect(http.StatusOK, "GET /eureka/apps", "")
	if got := strings.Join(calls, ", "); got != "catch up true, denied, catch up false, fetch" {
		t.Errorf("the hooks were called as: %s", got)
	}
}
