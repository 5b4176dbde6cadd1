//go:build interop

// Package polyglot tests a mesh of services written in different languages.
package polyglot

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

// Each service is named after its language and registers with that language's Eureka client.
var languages = []string{"java", "python", "node", "go"}

type instance struct {
	*harness.Process
	programs.Service
	language, addr string
}

// reply is what the instance answers "/" with.
func (i instance) reply() string { return i.language + i.addr[strings.Index(i.addr, ":"):] }

func start(t *testing.T, language, eurekaURL string) instance {
	t.Helper()
	if language == "java" {
		s := programs.StartSpringService(t, programs.SpringOptions{
			Name: language, EurekaURL: eurekaURL,
			Properties: []string{"eureka.instance.lease-expiration-duration-in-seconds=8"},
		})
		return instance{s.Process, s.Service, language, s.Addr}
	}
	var c *programs.Client
	switch language {
	case "python":
		c = programs.StartPython(t, language, eurekaURL)
	case "node":
		c = programs.StartNode(t, language, eurekaURL)
	default:
		c = programs.StartFargo(t, language, eurekaURL)
	}
	return instance{c.Process, c.Service, language, c.Addr}
}

func TestServicesCallEachOtherWhileInstancesAreKilled(t *testing.T) {
	server := harness.StartServer(t)
	var callers, victims []instance
	var sidecars []*harness.Envoy
	for i, language := range languages {
		callers = append(callers, start(t, language, server.EurekaURL()))
		victims = append(victims, start(t, language, server.EurekaURL()))
		sidecars = append(sidecars, harness.StartEnvoy(t, harness.EnvoyOptions{
			XDS: []string{server.XDSAddr}, NodeID: language, Variant: harness.Variants[i%2],
		}))
	}
	for _, sidecar := range sidecars {
		for i, language := range languages {
			sidecar.WaitHosts(language, callers[i].addr, victims[i].addr)
			sidecar.WaitRoute(language)
		}
	}
	traffic := startTraffic(t, callers, sidecars)
	traffic.waitAllReach(t, slices.Concat(callers, victims))

	// Only a call to the victim's service that overlaps its death may fail.
	type window struct{ from, to time.Time }
	deaths := map[string]window{}
	for _, victim := range victims {
		deaths[victim.language] = window{time.Now(), victim.Kill().Add(100 * time.Millisecond)}
		for range 5 {
			traffic.waitAllReach(t, callers)
		}
	}

	// Java's lease is the one short enough to wait for.
	for _, sidecar := range sidecars {
		sidecar.WaitHosts("java", callers[0].addr)
	}
	var replacements []instance
	for _, language := range languages[1:] {
		replacements = append(replacements, start(t, language, server.EurekaURL()))
	}
	traffic.waitAllReach(t, slices.Concat(callers, replacements))

	calls, interrupted := traffic.stop(), 0
	for _, c := range calls {
		death := deaths[c.to]
		switch {
		case c.err == nil && !strings.HasPrefix(c.reply, c.to+":"):
			t.Errorf("%s called %s and was answered by %q", c.from, c.to, c.reply)
		case c.err != nil && c.ended.After(death.from) && c.sent.Before(death.to):
			interrupted++
		case c.err != nil:
			t.Errorf("%s called %s %v after the kill: %v", c.from, c.to, c.sent.Sub(death.from), c.err)
		}
	}
	t.Logf("%d calls, of which %d were cut short by a kill", len(calls), interrupted)
}

type call struct {
	from, to    string
	sent, ended time.Time
	reply       string
	err         error
}

// traffic has each caller call every service in turn, by name, through its own sidecar.
type traffic struct {
	cancel  context.CancelFunc
	callers sync.WaitGroup

	mu    sync.Mutex
	calls []call
}

func startTraffic(t *testing.T, callers []instance, sidecars []*harness.Envoy) *traffic {
	ctx, cancel := context.WithCancel(t.Context())
	tr := &traffic{cancel: cancel}
	for i, caller := range callers {
		tr.callers.Go(func() {
			for n, tick := 0, time.Tick(20*time.Millisecond); ctx.Err() == nil; n++ {
				c := call{from: caller.language, to: languages[n%len(languages)], sent: time.Now()}
				reply := caller.Via(sidecars[i].Addr, c.to).Send()
				c.ended, c.reply, c.err = time.Now(), reply.Body, reply.OK()
				tr.mu.Lock()
				tr.calls = append(tr.calls, c)
				tr.mu.Unlock()
				<-tick
			}
		})
	}
	return tr
}

// waitAllReach waits until every language has had a new answer from each instance.
func (tr *traffic) waitAllReach(t *testing.T, instances []instance) {
	t.Helper()
	since := time.Now()
	harness.Eventually(t, func() error {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		for _, from := range languages {
			for _, to := range instances {
				if !slices.ContainsFunc(tr.calls, func(c call) bool { return c.sent.After(since) && c.from == from && c.reply == to.reply() }) {
					return fmt.Errorf("%s has had no answer from %s", from, to.reply())
				}
			}
		}
		return nil
	})
}

func (tr *traffic) stop() []call {
	tr.cancel()
	tr.callers.Wait()
	return tr.calls
}
