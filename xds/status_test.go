package xds_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	statusv3 "github.com/envoyproxy/go-control-plane/envoy/service/status/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/xds"
)

func TestOperatorsSeeEachStepOfAChange(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		c := r.sidecar()
		expect := func(watcher, proxy, csds string) {
			t.Helper()
			synctest.Wait()
			w := r.Watchers(snapshot.Ref{Type: eds, Name: "a"})[0]
			if got := fmt.Sprintf("%v %s/%s %s", w.State, w.Accepted, w.Version, w.Rejection); got != watcher {
				t.Errorf("the watcher is %q, want %q", got, watcher)
			}
			p := r.Proxies()[0]
			if got := fmt.Sprint(p.State, p.Types[eds]); got != proxy {
				t.Errorf("the proxy is %q, want %q", got, proxy)
			}
			reply, err := statusv3.NewClientStatusDiscoveryServiceClient(r.conn).FetchClientStatus(t.Context(), &statusv3.ClientStatusRequest{})
			must(t, err)
			entry := reply.Config[0].GenericXdsConfigs[eds]
			if got := fmt.Sprintf("%v %s %s", entry.ConfigStatus, entry.XdsConfig.Value, entry.ErrorState.GetDetails()); got != csds {
				t.Errorf("CSDS says %q, want %q", got, csds)
			}
		}
		expect("in sync 1/1 ", "in sync {EDS in sync 1  }", "SYNCED a@1 ")
		r.setSilently(resource(eds, "a", "2"))
		expect("behind 1/2 ", "in sync {EDS in sync 1  }", "STALE a@1 ")
		r.set(resource(eds, "a", "2"))
		c.expect("EDS a@2")
		expect("behind 1/2 ", "behind {EDS behind 1  }", "STALE a@2 ")
		r.set(resource(eds, "a", "1"))
		expect("behind 1/1 ", "behind {EDS behind 1  }", "STALE a@2 ")
		r.set(resource(eds, "a", "2"))
		c.nack(eds, "bad port")
		expect("rejecting 1/2 bad port", "rejecting {EDS rejecting 1 a bad port}", "ERROR a@2 bad port")
		r.set(resource(eds, "a", "3"))
		c.accept("EDS a@3")
		expect("in sync 3/3 ", "in sync {EDS in sync 1  }", "SYNCED a@3 ")

		if stats := r.Stats(); stats.Rejections[eds] != 1 || stats.Responses[eds] != 3 {
			t.Errorf("got %+v, want 3 EDS responses and 1 rejection", stats)
		}
		if others := r.Watchers(snapshot.Ref{Type: eds, Name: "b"}); len(others) != 0 {
			t.Errorf("nobody watches b, yet got %+v", others)
		}
	})
}

func TestSeparateStreamsAreOneProxyAndAggregatedOnesAreEachTheirOwn(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		for i, service := range []snapshot.Type{eds, eds, aggregated, aggregated} {
			c := r.connect(service)
			c.want(eds, fmt.Sprint(i))
			c.settle()
		}
		var got []string
		for _, p := range r.Proxies() {
			got = append(got, fmt.Sprint(p.Node, " ", p.Cluster, " ", p.Profile.Role, " ", p.Variant == r.variant, p.Aggregated, p.Types[0].Resources))
		}
		if want := []string{"node web sidecar true false 2", "node web sidecar true true 1", "node web sidecar true true 1"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestLatencyRunsFromTheEarliestCauseToTheAcknowledgement(t *testing.T) {
	observed := make(chan string, 10)
	observe := func(t snapshot.Type, took time.Duration) { observed <- fmt.Sprint(t, " ", took) }
	withServer(t, xds.Delta, xds.Options{OnAcknowledged: observe}, func(t *testing.T, r *rig) {
		c := r.sidecar()
		for _, version := range []string{"2", "3", "4"} {
			r.set(resource(eds, "a", version))
			time.Sleep(time.Second)
		}
		c.settle()
		if count := len(observed); count != 2 {
			t.Fatalf("got %d observations, want 2", count)
		}
		if got := <-observed + ", " + <-observed; got != "EDS 3s, EDS 2s" {
			t.Errorf("got %s", got)
		}
	})
}

func TestCSDSMatchesNodes(t *testing.T) {
	withServer(t, xds.Delta, xds.Options{}, func(t *testing.T, r *rig) {
		for _, id := range []string{"web.1", "webx1", "db"} {
			c := r.connect(aggregated)
			c.node.Id = id
			c.want(eds, "a")
			c.settle()
		}
		stream, err := statusv3.NewClientStatusDiscoveryServiceClient(r.conn).StreamClientStatus(t.Context())
		must(t, err)
		ask := func(json string) (ids []string, err error) {
			var matcher matcherv3.NodeMatcher
			must(t, protojson.Unmarshal([]byte(`{"node_id":`+json+`}`), &matcher))
			must(t, stream.Send(&statusv3.ClientStatusRequest{NodeMatchers: []*matcherv3.NodeMatcher{&matcher}, ExcludeResourceContents: true}))
			reply, err := stream.Recv()
			for _, config := range reply.GetConfig() {
				ids = append(ids, config.Node.Id)
				if config.GenericXdsConfigs[0].XdsConfig != nil {
					t.Error("contents came though they were excluded")
				}
			}
			return ids, err
		}
		for json, want := range map[string]string{
			`{"exact":"web.1"}`:                   "[web.1]",
			`{"prefix":"WEB","ignore_case":true}`: "[web.1 webx1]",
			`{"suffix":"b"}`:                      "[db]",
			`{"contains":"bx"}`:                   "[webx1]",
			`{"safe_regex":{"regex":"db|web"}}`:   "[db]",
		} {
			if got, err := ask(json); fmt.Sprint(got) != want {
				t.Errorf("%s: got %v, %v; want %s", json, got, err, want)
			}
		}
		if _, err := ask(`{"safe_regex":{"regex":"("}}`); status.Code(err) != codes.InvalidArgument {
			t.Errorf("a broken pattern got %v", err)
		}
	})
}

func TestASecretFollowsItsListenerAndIsShownToNobodyElse(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		listener := resource(lds, "in", "1")
		listener.Needs = []snapshot.Ref{{Type: sds, Name: "cert"}}
		r.set(listener, resource(sds, "cert", "1"))
		listeners, secrets := r.connect(lds), r.connect(sds)
		listeners.want(lds)
		listeners.accept("LDS in@1")
		secrets.want(sds, "cert")
		secrets.accept("SDS cert@1")
		synctest.Wait()

		reply, err := statusv3.NewClientStatusDiscoveryServiceClient(r.conn).FetchClientStatus(t.Context(), &statusv3.ClientStatusRequest{})
		must(t, err)
		if entry := reply.Config[0].GenericXdsConfigs[1]; entry.Name != "cert" || entry.ConfigStatus != statusv3.ConfigStatus_SYNCED || entry.XdsConfig != nil {
			t.Errorf("CSDS says %v, want the secret's state without its body", entry)
		}
	})
}
