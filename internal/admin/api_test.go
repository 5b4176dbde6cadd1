package admin

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"
	"unique"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/auth/access"
	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/registry"
)

func statusOf(err error) int {
	if refusal, ok := errors.AsType[*jsonapi.Error](err); ok {
		return refusal.Status
	}
	return 0
}

func TestPagesListEachInstanceOnceAndInOrder(t *testing.T) {
	api, client := serve(t, Options{})
	for n := range 300 {
		register(t, api, n, 7)
	}
	for _, limit := range []string{"7", "100", "299", "300", "301"} {
		var keys []registry.Key
		for query, more := (url.Values{"limit": {limit}}), true; more; {
			page, err := jsonapi.Get[Instances](t.Context(), client, "instances", query)
			must(t, err)
			for _, instance := range page.Instances {
				keys = append(keys, instance.Key)
			}
			query["after"], more = []string{page.Next}, page.Next != ""
		}
		if len(keys) != 300 || !slices.IsSortedFunc(keys, registry.Key.Compare) || len(slices.Compact(keys)) != 300 {
			t.Errorf("pages of %s gave %d keys: %v", limit, len(keys), keys)
		}
	}
}

func TestBadQueriesAreRefusedWithTheirCause(t *testing.T) {
	_, client := serve(t, Options{})
	for request, cause := range map[string]string{
		"services?limit=0": "limit", "instances?limit=10001": "limit", "instances?only=asleep": "asleep", "proxies?state=fine": "fine",
		"events?after=now": "after", "events?wait=5": "wait", "instance?app=a": "id", "find": "name",
		"progress?app=a&id=b&address=host": "address", "progress?app=a&id=b&grace=-1s": "grace",
	} {
		parsed, err := url.Parse(request)
		must(t, err)
		if _, err := jsonapi.Get[any](t.Context(), client, parsed.Path, parsed.Query()); statusOf(err) != http.StatusBadRequest || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v", request, err)
		}
	}
}

func TestAnotherServersNotFoundIsNoMissingInstance(t *testing.T) {
	spring := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"status":404,"error":"Not Found"}`, http.StatusNotFound)
	}))
	defer spring.Close()
	if _, err := jsonapi.Get[Status](t.Context(), &jsonapi.Client{URL: spring.URL}, "status", nil); statusOf(err) != 0 || !strings.Contains(fmt.Sprint(err), "no Rollcall API") {
		t.Error(err)
	}
}

func TestServerURLsAsPeopleHaveThem(t *testing.T) {
	for given, want := range map[string]string{
		"http://localhost:8761/#/services": "http://localhost:8761", " HTTP://h:1/eureka/ ": "http://h:1", "https://u:p@h/eureka/v2/": "https://h",
		"http://h/registry/eureka": "http://h/registry", "http://[::1]:8761/": "http://[::1]:8761",
		"http://u:12/secret@h": "", "http://u:%secret@h": "", "u:secret@h": "", "ftp://h": "", "": "",
	} {
		client, err := jsonapi.NewClient(given, nil)
		if want == "" && (err == nil || strings.Contains(err.Error(), "secret")) || want != "" && (err != nil || client.URL != want) {
			t.Errorf("%q gave %+v, %v", given, client, err)
		}
	}
}

func TestMembersGetTheirOwnKeyAndNeverTheCallersSecret(t *testing.T) {
	token, hash := access.NewToken()
	reader := access.Credential{Name: "reader", Hashes: []string{hash}, Roles: []auth.Role{auth.Read}}
	_, honest := serve(t, Options{Name: "honest", Key: "its key"}, reader)
	received := make(chan string, 1)
	stranger := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		received <- r.Header.Get("Authorization") + r.Header.Get("Rollcall-Node-Key")
		http.Redirect(w, r, honest.URL, http.StatusFound)
	}))
	defer stranger.Close()
	_, client := serve(t, Options{Key: "the asker's key", Backend: func() registry.BackendStatus {
		return registry.BackendStatus{Members: []registry.Member{
			{URL: honest.URL, Key: "its key"}, {Name: "stranger", URL: stranger.URL, Key: "published"}, {URL: stranger.URL + "/java", Foreign: true},
		}}
	}}, reader)

	client.User = url.UserPassword("reader", token)
	page, err := jsonapi.Get[Proxies](t.Context(), client, "proxies", nil)
	must(t, err)
	if secrets := <-received; secrets != "published" || len(page.Unanswered) != 1 || page.Unanswered[0].Node != "stranger" {
		t.Errorf("the stranger got %q; unanswered: %v", secrets, page.Unanswered)
	}
	for _, refused := range [][2]string{{"its key", "instances"}, {"wrong", "local/proxies"}, {"", "local/proxies"}} {
		honest.Header = http.Header{"Rollcall-Node-Key": {refused[0]}}
		if _, err := jsonapi.Get[any](t.Context(), honest, refused[1], nil); statusOf(err) != http.StatusUnauthorized {
			t.Errorf("%q: %v", refused, err)
		}
	}
}

func TestStatusShowsAMembersProblem(t *testing.T) {
	const skew = "its clock is 1h0m0s ahead of this node's"
	_, other := serve(t, Options{Name: "other"})
	api, _ := serve(t, Options{Backend: func() registry.BackendStatus {
		return registry.BackendStatus{Members: []registry.Member{{URL: other.URL, Problem: skew}}}
	}})
	if members := api.Status().Cluster.Members; len(members) != 1 || members[0].Problem != skew {
		t.Errorf("got %+v", members)
	}
}

func TestAReaderOfEventsMissesNoneWithoutBeingTold(t *testing.T) {
	var j journal
	all := func(*note) bool { return true }
	start, now := j.read(0, 1, all).Next, time.Now()
	add := func(n int) {
		for range n {
			j.add(&note{at: now.UnixMicro(), what: unique.Make(happening{})})
		}
	}
	add(journalSize)
	var seen int
	cursor := start
	for page := j.read(cursor, 999, all); len(page.Events) > 0; page = j.read(cursor, 999, all) {
		if seen, cursor = seen+len(page.Events), page.Next; page.Missed {
			t.Error("told of a loss that did not happen")
		}
	}
	add(1)
	if seen != journalSize || len(j.read(cursor, 999, all).Events) != 1 || !j.read(start, 1, all).Missed {
		t.Errorf("saw %d of %d", seen, journalSize)
	}
}

func TestAProxyThatIsBehindWithOtherChangesDoesNotHoldADrainUp(t *testing.T) {
	progress := clusterReach{proxies: []cluster.Proxy{
		{State: cluster.Behind, Sends: cluster.No}, {State: cluster.Rejecting, Sends: cluster.No}, {State: cluster.Disconnected, Sends: cluster.No},
		{State: cluster.Disconnected, Sends: cluster.Yes, Away: 11},
	}}.progress(DefaultProxyGrace)
	if !progress.Done || progress.Acknowledged != 2 || len(progress.Lost) != 1 {
		t.Errorf("got %+v", progress)
	}
	for _, proxy := range []cluster.Proxy{{State: cluster.Behind, Sends: cluster.Maybe}, {State: cluster.Behind, Sends: cluster.Standby}, {State: cluster.Disconnected, Sends: cluster.Yes, Away: 9}} {
		if (clusterReach{proxies: []cluster.Proxy{proxy}}).progress(DefaultProxyGrace).Done {
			t.Errorf("done despite %+v", proxy)
		}
	}
}
