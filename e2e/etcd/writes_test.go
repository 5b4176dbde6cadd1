package etcd_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// lateReplies is a link on which requests arrive at once, and replies only while its lock is free.
type lateReplies struct {
	sync.RWMutex
	addr string
}

func startLateReplies(t *testing.T, target string) *lateReplies {
	link := &lateReplies{addr: harness.FreeAddr(t)}
	listener, err := net.Listen("tcp", link.addr)
	harness.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go link.carry(client, target)
		}
	}()
	return link
}

func (l *lateReplies) carry(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	go func() { _, _ = io.Copy(server, client) }()
	for buffer := make([]byte, 32<<10); err == nil; {
		var n int
		n, err = server.Read(buffer)
		l.RLock()
		_, _ = client.Write(buffer[:n])
		l.RUnlock()
	}
}

// addLagging starts a node whose replies from etcd, its watch included, can be held back.
func (c *cluster) addLagging(t *testing.T) (*node, *lateReplies) {
	link := startLateReplies(t, c.etcd[0].Addr)
	n := newNode(t, nil, "--etcd", link.addr)
	n.Start()
	c.nodes = append(c.nodes, n)
	return n, link
}

func TestAWriteIsVisibleToTheNextRequestOnAnyNode(t *testing.T) {
	c := startCluster(t, 1)
	lagging, link := c.addLagging(t)
	writer, reader, instance := c.nodes[0].Eureka(), lagging.Eureka(), lasting("orders-1")
	for _, step := range []struct {
		name        string
		write, next func() error
	}{
		{"a heartbeat after a registration",
			func() error { return writer.Post(instance).OK() },
			func() error { return reader.Do(http.MethodPut, instance.Path(), "").OK() }},
		{"a read after an override",
			func() error { return drain(writer, instance).OK() },
			func() error { return reader.HasStatus(instance.ID, "OUT_OF_SERVICE") }},
		{"a read after a cancel",
			func() error { return writer.Do(http.MethodDelete, instance.Path(), "").OK() },
			func() error { return reader.HasStatus(instance.ID, harness.Absent) }},
		{"an override after a registration",
			func() error { return writer.Post(instance).OK() },
			func() error { return drain(reader, instance).OK() }},
	} {
		lagging.awaitInStep(true)
		link.Lock()
		err := step.write()
		time.AfterFunc(100*time.Millisecond, link.Unlock)
		harness.Must(t, err)
		if err := step.next(); err != nil {
			t.Errorf("%s: %v", step.name, err)
		}
	}
}

func TestAnOverrideThatTimedOutButWasStoredAppliesEverywhere(t *testing.T) {
	c := startCluster(t, 1)
	lagging, link := c.addLagging(t)
	stored, refused := lagging.Eureka().Register(lasting("stored")), lagging.Eureka().Register(lasting("refused"))
	harness.Must(t, allUp(stored, refused).on(lagging)())

	link.Lock()
	first, second := drain(lagging.Eureka(), stored.Instance), drain(lagging.Eureka(), refused.Instance)
	link.Unlock()
	wantStatus(t, "an override whose reply is late", first, http.StatusServiceUnavailable)
	wantStatus(t, "an override once etcd is known to be away", second, http.StatusServiceUnavailable)

	lagging.awaitInStep(true)
	want := statuses{stored.ID: "OUT_OF_SERVICE", refused.ID: "UP"}
	harness.Eventually(t, want.on(c.nodes...))
	harness.Consistently(t, interval, want.on(c.nodes...))
}

func TestBurstsBeyondEtcdsRequestLimitsAreStored(t *testing.T) {
	for name, limits := range map[string][]string{
		"default": nil,
		"lowered": {"--max-txn-ops", "16", "--max-request-bytes", "262144"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startEtcd(t, 1, limits...).add(1)
			n, want := c.nodes[0], statuses{}
			// An outage makes the largest burst there is: everything at once, and more than one page to load.
			n.loseEtcd()
			for i := range 1100 {
				instance := lasting(fmt.Sprint("orders/", i))
				if i < 20 {
					instance.Metadata = map[string]string{"blob": strings.Repeat("<", 150<<10)}
				}
				harness.Must(t, n.Eureka().Post(instance).OK())
				want[instance.ID] = "UP"
			}
			n.heal()
			harness.Eventually(t, func() error { return wantKeys(t, c, "/rollcall/v1/instances/", len(want)) })
			harness.Must(t, want.on(c.add(1).nodes[1])())
		})
	}
}

func TestAnInstanceTooLargeForEtcdHarmsNoOther(t *testing.T) {
	t.Parallel()
	c := startEtcd(t, 1, "--max-request-bytes", "131072").add(2)
	eureka, huge := c.nodes[0].Eureka(), lasting("huge")
	huge.Metadata = map[string]string{"blob": strings.Repeat("x", 200<<10)}
	harness.Must(t, eureka.Post(huge).OK())
	c.nodes[0].WaitLog("too large for etcd's --max-request-bytes")
	wantStatus(t, "an override", drain(eureka, huge), http.StatusServiceUnavailable)
	harness.Must(t, allUp(eureka.Register(lasting("small"))).on(c.nodes[1])())
}

// follower keeps a copy of the registry from deltas alone, as a client does between full fetches.
type follower statuses

func (f follower) fetchDelta(t *testing.T, n *node) {
	t.Helper()
	delta, _, err := harness.List[struct{ InstanceID, Status, ActionType string }](n.Eureka(), "apps/delta")
	harness.Must(t, err)
	for _, instance := range delta {
		if f[instance.InstanceID] = instance.Status; instance.ActionType == "DELETED" {
			delete(f, instance.InstanceID)
		}
	}
	harness.Must(t, statuses(f).on(n)())
}

func TestDeltasServeAClientThatAlternatesBetweenNodes(t *testing.T) {
	c := startCluster(t, 2)
	eureka, client := c.nodes[0].Eureka(), follower{}
	current := eureka.Register(lasting("orders-0"))
	for i := 1; i <= 6; i++ {
		// A swap leaves the hash as it was, so only the delta can tell of it.
		current.Cancel()
		current = eureka.Register(lasting(fmt.Sprint("orders-", i)))
		if i%3 == 0 {
			c.nodes[i%2].Restart()
		}
		client.fetchDelta(t, c.nodes[i%2])
	}
}
