package peer_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

var asJSON = codec.Style{Format: codec.JSON}

// scriptedJava has Eureka's routes and no logic. The tests in e2e/interop/cluster use the real one.
type scriptedJava struct {
	mu       sync.Mutex
	list     []codec.Item
	received []string
	// answers has the result for the next item with an action. The rest get 200.
	answers map[string]string
}

func (j *scriptedJava) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	j.mu.Lock()
	defer j.mu.Unlock()
	var batch struct {
		ReplicationList []struct{ Action, ID, Status string }
	}
	switch {
	case r.URL.Path == "/eureka/apps/", r.URL.Path == "/eureka/apps/delta":
		_, _ = w.Write(asJSON.AppendList(nil, codec.Header{}, j.list))
	case r.URL.Path == "/eureka/peerreplication/batch" && json.NewDecoder(r.Body).Decode(&batch) == nil:
		var results []string
		for _, item := range batch.ReplicationList {
			j.received = append(j.received, strings.TrimSpace(item.Action+" "+item.ID+" "+item.Status))
			result, scripted := j.answers[item.Action]
			if delete(j.answers, item.Action); !scripted {
				result = `{"statusCode":200}`
			}
			results = append(results, result)
		}
		fmt.Fprintf(w, `{"responseList":[%s]}`, strings.Join(results, ","))
	default:
		http.NotFound(w, r)
	}
}

func (j *scriptedJava) answer(action, result string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.answers = map[string]string{action: result}
}

func (j *scriptedJava) expect(t *testing.T, want ...string) {
	t.Helper()
	pass(repair)
	j.mu.Lock()
	defer j.mu.Unlock()
	if !slices.Equal(j.received, want) {
		t.Fatalf("Java was sent %q, want %q", j.received, want)
	}
	j.received = nil
}

// shown is an instance as Java shows it.
func shown(sent *registry.Instance, override registry.Status) codec.Item {
	entry := &registry.Entry{Instance: sent, Status: sent.Status, Override: override}
	if override != "" {
		entry.Status = override
	}
	return codec.Item{Entry: entry}
}

// withJava starts one Rollcall node, beside a Java node that lists the given instances.
func withJava(t *testing.T, list func() []codec.Item, test func(*testing.T, *network, *node, *scriptedJava)) {
	withNetwork(t, 2, func(t *testing.T, n *network) {
		java := &scriptedJava{list: list()}
		n.serve(n.nodes[1], java)
		n.start(n.nodes[0], nil, 0)
		must(t, n.nodes[0].gate.Wait(t.Context()))
		test(t, n, n.nodes[0], java)
	})
}

func oneOther() []codec.Item { return []codec.Item{shown(instance("other"), "")} }

func (n *node) post(route, body string) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	n.handler.ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, "/eureka/peerreplication/"+route, strings.NewReader(body)))
	return recorder
}

// replicate sends one item for instance "a", and checks its result.
func (n *node) replicate(t *testing.T, fields string, want int) json.RawMessage {
	t.Helper()
	var reply struct {
		ResponseList []struct {
			StatusCode     int
			ResponseEntity json.RawMessage
		}
	}
	body := n.post("batch/", `{"replicationList":[{"appName":"CART","id":"a",`+fields+`}]}`).Body
	if err := json.Unmarshal(body.Bytes(), &reply); err != nil || len(reply.ResponseList) != 1 || reply.ResponseList[0].StatusCode != want {
		t.Fatalf("%s: got %s, want status %d", fields, body, want)
	}
	pass(time.Millisecond)
	return reply.ResponseList[0].ResponseEntity
}

func registration(item codec.Item) string {
	return fmt.Sprintf(`"action":"Register","instanceInfo":%s`, asJSON.AppendBareInstance(nil, item))
}

func heartbeat(dirty int64) string {
	return fmt.Sprintf(`"action":"Heartbeat","status":"UP","lastDirtyTimestamp":%d`, dirty)
}

func TestJavasBatchesAreAnsweredAsEurekaDoesAndGoNoFurther(t *testing.T) {
	withJava(t, oneOther, func(t *testing.T, _ *network, rollcall *node, java *scriptedJava) {
		sent := instance("a")
		rollcall.replicate(t, heartbeat(sent.LastDirty), 404)
		rollcall.replicate(t, registration(shown(sent, "")), 200)
		first := rollcall.Record(sent.Key)
		rollcall.replicate(t, registration(shown(sent, "")), 200)
		if !rollcall.Record(sent.Key).Same(first) {
			t.Error("a batch that came twice changed the registry twice")
		}
		rollcall.replicate(t, heartbeat(sent.LastDirty), 200)
		rollcall.replicate(t, heartbeat(sent.LastDirty+1), 404)
		if newer, err := codec.DecodeBareInstance(rollcall.replicate(t, heartbeat(sent.LastDirty-1), 409)); err != nil || newer.Instance.LastDirty != sent.LastDirty {
			t.Errorf("the 409 carries %+v, %v", newer.Instance, err)
		}
		rollcall.replicate(t, `"action":"StatusUpdate","status":"OUT_OF_SERVICE"`, 200)
		expect(t, sent.Key, registry.OutOfService, rollcall)
		rollcall.replicate(t, registration(shown(sent, registry.OutOfService)), 200)
		rollcall.replicate(t, `"action":"DeleteStatusOverride","status":"UNKNOWN"`, 200)
		expect(t, sent.Key, registry.Up, rollcall)
		rollcall.replicate(t, `"action":"Cancel"`, 200)
		rollcall.replicate(t, `"action":"Cancel"`, 404)
		rollcall.replicate(t, `"action":"StatusUpdate","status":"UP"`, 404)
		java.expect(t)
	})
}

func TestBadReplicationChangesNothing(t *testing.T) {
	withJava(t, oneOther, func(t *testing.T, _ *network, rollcall *node, _ *scriptedJava) {
		for _, fields := range []string{`"action":"Register"`, `"action":"Register","instanceInfo":{}`, `"action":"Dance"`, `"action":"StatusUpdate"`} {
			rollcall.replicate(t, fields, 400)
		}
		if reply := rollcall.post("batch", "{"); reply.Code != http.StatusBadRequest {
			t.Errorf("a broken batch got status %d", reply.Code)
		}
		record := `{"offers":[{"record":{"app":"CART","id":"a","registration":{"version":{"time":%d},"instance":{"app":"CART","id":%q,"status":%q}}}}]}`
		for _, body := range []string{
			fmt.Sprintf(record, 1, "b", "UP"), fmt.Sprintf(record, 1, "a", "SIDEWAYS"), fmt.Sprintf(record, time.Now().AddDate(200, 0, 0).UnixNano(), "a", "UP"),
		} {
			rollcall.post("rollcall/push", body)
			expect(t, instance("a").Key, absent, rollcall)
		}
		rollcall.post("rollcall/push", fmt.Sprintf(record, 1, "a", "UP"))
		expect(t, instance("a").Key, registry.Up, rollcall)
	})
}

func TestJavaIsSentEachWriteAndHeartbeatButNoEviction(t *testing.T) {
	withJava(t, oneOther, func(t *testing.T, _ *network, rollcall *node, java *scriptedJava) {
		key := rollcall.register(t, "a")
		rollcall.renewFor(time.Minute, key)
		rollcall.drain(t, key)
		must(t, rollcall.RemoveOverride(t.Context(), key, fromClient))
		java.expect(t, "Register a UP", "Heartbeat a UP", "Heartbeat a UP", "StatusUpdate a OUT_OF_SERVICE", "DeleteStatusOverride a UP")

		java.answer("Heartbeat", `{"statusCode":404}`)
		rollcall.Renew(key, fromClient)
		java.expect(t, "Heartbeat a UP", "Register a UP")

		java.answer("Heartbeat", fmt.Sprintf(`{"statusCode":409,"responseEntity":%s}`, asJSON.AppendBareInstance(nil, shown(instance("a"), registry.OutOfService))))
		rollcall.Renew(key, fromClient)
		java.expect(t, "Heartbeat a UP")
		expect(t, key, registry.OutOfService, rollcall)

		pass(2 * registry.DefaultLeaseDuration)
		expect(t, key, absent, rollcall)
		java.expect(t)
	})
}

func TestWritesThatMergedForJavaEndInThePresentState(t *testing.T) {
	withJava(t, oneOther, func(t *testing.T, n *network, rollcall *node, java *scriptedJava) {
		n.setCut(rollcall, n.nodes[1], true)
		key := rollcall.register(t, "a")
		must(t, rollcall.Cancel(t.Context(), key, fromClient))
		rollcall.register(t, "a")
		n.setCut(rollcall, n.nodes[1], false)
		java.expect(t, "Cancel a", "Register a UP")

		n.setCut(rollcall, n.nodes[1], true)
		must(t, rollcall.Cancel(t.Context(), key, fromClient))
		pass(time.Minute) // by when Java may have a newer lease
		n.setCut(rollcall, n.nodes[1], false)
		java.expect(t)
	})
}

func TestAnImportedDrainHoldsUntilItIsRemoved(t *testing.T) {
	drained := func() []codec.Item { return []codec.Item{shown(instance("a"), registry.OutOfService)} }
	withJava(t, drained, func(t *testing.T, _ *network, rollcall *node, java *scriptedJava) {
		own := instance("a")
		expect(t, own.Key, registry.OutOfService, rollcall)
		must(t, rollcall.RemoveOverride(t.Context(), own.Key, fromClient))
		java.expect(t, "DeleteStatusOverride a UNKNOWN")
		rollcall.replicate(t, heartbeat(own.LastDirty), 404)
		rollcall.replicate(t, registration(shown(own, "")), 200)
		expect(t, own.Key, registry.Up, rollcall)
	})
	withJava(t, drained, func(t *testing.T, _ *network, rollcall *node, java *scriptedJava) {
		rollcall.replicate(t, registration(shown(instance("a"), "")), 200) // as after Java's restart
		java.expect(t, "StatusUpdate a OUT_OF_SERVICE")
	})
	withJava(t, drained, func(t *testing.T, _ *network, rollcall *node, _ *scriptedJava) {
		rollcall.replicate(t, `"action":"DeleteStatusOverride","status":"UP"`, 200)
		expect(t, instance("a").Key, registry.Up, rollcall)
	})
}

func TestARegistrationThatCrossesJavasUndrainDoesNotDrainItAgainForGood(t *testing.T) {
	withJava(t, oneOther, func(t *testing.T, _ *network, rollcall *node, java *scriptedJava) {
		key := rollcall.register(t, "a")
		rollcall.replicate(t, `"action":"StatusUpdate","status":"OUT_OF_SERVICE"`, 200)
		java.answer("Heartbeat", `{"statusCode":404}`)
		rollcall.Renew(key, fromClient)
		java.expect(t, "Register a UP", "Heartbeat a OUT_OF_SERVICE", "Register a OUT_OF_SERVICE")
		rollcall.replicate(t, `"action":"DeleteStatusOverride","status":"UNKNOWN"`, 200)
		java.expect(t, "DeleteStatusOverride a UP")
	})
}

func TestAStoreTakesWhatChangedInJavaMeanwhile(t *testing.T) {
	withJava(t, oneOther, func(t *testing.T, n *network, rollcall *node, java *scriptedJava) {
		undrained, gone, unsent := rollcall.register(t, "undrained"), rollcall.register(t, "gone"), rollcall.register(t, "unsent")
		rollcall.drain(t, undrained)
		rollcall.renewFor(5*time.Minute, undrained, gone, unsent)
		rollcall.drain(t, unsent)
		stored := n.kill(rollcall)
		java.list = []codec.Item{shown(rollcall.Get(undrained).Instance, ""), shown(rollcall.Get(unsent).Instance, "")}
		pass(5 * time.Minute)

		n.start(rollcall, stored, 5*time.Minute)
		must(t, rollcall.gate.Wait(t.Context()))
		expect(t, undrained, registry.Up, rollcall)
		expect(t, gone, absent, rollcall)
		expect(t, unsent, registry.OutOfService, rollcall)
	})
}

func TestAnEvictedInstanceIsImportedAgainOnlyIfJavaHearsFromIt(t *testing.T) {
	withJava(t, oneOther, func(t *testing.T, n *network, rollcall *node, java *scriptedJava) {
		dead, alive := shown(instance("dead"), ""), shown(instance("alive"), "")
		rollcall.register(t, dead.ID)
		rollcall.register(t, alive.ID)
		pass(2 * registry.DefaultLeaseDuration)
		stored := n.kill(rollcall)
		alive.RegisteredAt = time.Now().Add(time.Minute) // which stands in for its renewal time
		java.list = []codec.Item{dead, alive}

		n.start(rollcall, stored, time.Second)
		must(t, rollcall.gate.Wait(t.Context()))
		expect(t, dead.Key, absent, rollcall)
		expect(t, alive.Key, registry.Up, rollcall)
	})
}

func TestJavasCachedListBringsNoCancelledInstanceBack(t *testing.T) {
	withNetwork(t, 3, func(t *testing.T, n *network) {
		a, b := n.nodes[0], n.nodes[1]
		n.serve(n.nodes[2], &scriptedJava{list: []codec.Item{shown(instance("a"), ""), shown(instance("other"), "")}})
		n.start(a, nil, 0)
		pass(time.Second)
		key := instance("a").Key
		must(t, a.Cancel(t.Context(), key, fromClient))

		n.setCut(a, b, true)
		n.start(b, nil, 0)
		pass(time.Second)
		expect(t, key, registry.Up, b)
		a.stop() // and with it the queued cancel
		n.setCut(a, b, false)
		n.start(a, a.States(), time.Millisecond)
		pass(repair)
		expect(t, key, absent, a, b)
	})
}

func TestARollcallNodeThatTakesJavasAddressIsNoticed(t *testing.T) {
	withJava(t, oneOther, func(t *testing.T, n *network, rollcall *node, _ *scriptedJava) {
		if pass(time.Second); !rollcall.cluster.Peers()[0].Java {
			t.Fatal("the Java peer was not recognised")
		}
		n.start(n.nodes[1], nil, 0)
		if pass(time.Minute); rollcall.cluster.Peers()[0].Java {
			t.Error("it is still taken for Java")
		}
	})
}

func TestAJavaNodeOnThisHostMakesNoRegistrantLocal(t *testing.T) {
	withJava(t, oneOther, func(t *testing.T, _ *network, rollcall *node, _ *scriptedJava) {
		key := rollcall.register(t, "a")
		body := `{"replicationList":[{"appName":"CART","id":"a",` + registration(shown(instance("a"), "")) + `}]}`
		request := httptest.NewRequest(http.MethodPost, "/eureka/peerreplication/batch", strings.NewReader(body))
		request.RemoteAddr = "127.0.0.1:1"
		rollcall.handler.ServeHTTP(httptest.NewRecorder(), request)
		if entry := rollcall.Get(key); entry.LastDirty != time.Now().UnixMilli() || entry.Registrant != fromClient.Addr {
			t.Errorf("the registration of %d is from %s", entry.LastDirty, entry.Registrant)
		}
	})
}

func TestAPodThatJavaCopiedIsCancelledThereAndGetsNoLeaseHere(t *testing.T) {
	withPod := func() []codec.Item { return append(oneOther(), shown(instance("pod"), "")) }
	withJava(t, withPod, func(t *testing.T, _ *network, rollcall *node, java *scriptedJava) {
		if rollcall.Registered(instance("pod").Key) != nil || rollcall.Registered(instance("other").Key) == nil {
			t.Errorf("copied %d instances, want only the one that registered", rollcall.Len())
		}
		java.expect(t, "Cancel pod")
		pass(30 * time.Second)
		java.expect(t, "Cancel pod") // as if Java had started again
	})
}
