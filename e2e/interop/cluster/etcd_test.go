//go:build interop

package cluster_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/fleet"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// tap counts the replicated actions that pass through it to a server.
type tap struct {
	*httptest.Server

	mu      sync.Mutex
	actions map[string]map[string]int // by instance id
}

func startTap(t *testing.T, addr string) *tap {
	p := &tap{actions: map[string]map[string]int{}}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: addr})
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var batch struct{ ReplicationList []struct{ ID, Action string } }
		_ = json.Unmarshal(body, &batch) // other requests hold no actions
		p.mu.Lock()
		for _, item := range batch.ReplicationList {
			if p.actions[item.ID] == nil {
				p.actions[item.ID] = map[string]int{}
			}
			p.actions[item.ID][item.Action]++
		}
		p.mu.Unlock()
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(p.Close)
	return p
}

func (p *tap) carried(id string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return fmt.Sprintf("%d registrations, %d overrides, heartbeats: %v", p.actions[id]["Register"], p.actions[id]["StatusUpdate"], p.actions[id]["Heartbeat"] > 0)
}

func TestAnEtcdFleetPeersWithJavaWithoutLoops(t *testing.T) {
	t.Parallel()
	etcd, java := harness.StartEtcd(t), newJava(t)
	toJava := startTap(t, java.Addr)
	var f fleet.Fleet
	all := servers{java.Eureka()}
	for range 2 {
		node := harness.NewServer(t, "--etcd", etcd.URL, "--peer", toJava.URL)
		node.DataDir = ""
		f.Nodes, all = append(f.Nodes, node), append(all, node.Eureka())
	}
	// Java knows one address of the fleet, so the other node hears of its instances through etcd alone.
	java.SetPeers(java.EurekaURL(), f.Nodes[0].EurekaURL())
	java.Start()
	old := java.Eureka().Register(beating(t, "old"))
	old.Override(drained)
	f.Start()
	harness.Must(t, all.haveStatus(old.ID, drained))

	atJava, atFleet := java.Eureka().Register(beating(t, "at-java")), all[2].Register(beating(t, "at-fleet"))
	for _, lease := range []*harness.Lease{atJava, atFleet} {
		all.await(t, lease.ID, "UP")
		lease.Override(drained)
		all.await(t, lease.ID, drained)
	}
	all.exchangeWrites(t, all[0], all[2])
	all.exchangeWrites(t, all[2], all[0])
	harness.Consistently(t, 3*atJava.Duration, func() error {
		return errors.Join(all.haveStatus(old.ID, drained), all.haveStatus(atJava.ID, drained), all.haveStatus(atFleet.ID, drained))
	})

	const nothing = "0 registrations, 0 overrides, heartbeats: false"
	for lease, want := range map[*harness.Lease]string{old: nothing, atJava: nothing, atFleet: "1 registrations, 1 overrides, heartbeats: true"} {
		if got := toJava.carried(lease.ID); got != want {
			t.Errorf("of %s, Java was sent %s; want %s", lease.App, got, want)
		}
	}
}
