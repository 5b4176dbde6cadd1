//go:build interop

package migration_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

// callInterval keeps a dozen routes busy without starving the JVMs that start meanwhile.
const callInterval = 100 * time.Millisecond

// member is one program of a group, and the load-balanced clients that it calls with.
type member struct {
	release programs.Release
	clients []programs.HTTPClient
}

// group is unmodified Spring programs that call services steadily. Each call's path names its group and its client.
type group struct {
	t          harness.T
	name       string
	members    []member
	services   []string
	properties []string

	running []*programs.SpringService
	stop    func()

	mu    sync.Mutex
	calls harness.Calls
}

func (g *group) path(m member, client programs.HTTPClient) string {
	return fmt.Sprintf("/%s/%s/%s", g.name, m.release.Cloud, client)
}

func (g *group) paths() (paths []string) {
	for _, m := range g.members {
		for _, client := range m.clients {
			paths = append(paths, g.path(m, client))
		}
	}
	return paths
}

// launch starts a new deployment of the group with a defaultZone. takeOver waits for it, gives it the load, and
// then stops the one before.
func (g *group) launch(eurekaURL string) (takeOver func()) {
	g.t.Helper()
	var next []*programs.SpringService
	for i, m := range g.members {
		service := programs.NewSpringService(g.t, programs.SpringOptions{
			Name: fmt.Sprint(g.name, "-", i), EurekaURL: eurekaURL, Release: m.release,
			// Ribbon's own 1 s is within reach of a busy machine.
			Properties: append([]string{"ribbon.ConnectTimeout=30000", "ribbon.ReadTimeout=30000"}, g.properties...),
		})
		service.Launch()
		next = append(next, service)
	}
	return func() {
		g.t.Helper()
		for _, service := range next {
			service.WaitReady()
		}
		previous, stopPrevious := g.running, g.stop
		g.running, g.stop = next, g.startLoad(next)
		if stopPrevious != nil {
			stopPrevious()
		}
		for _, service := range previous {
			service.Stop()
		}
	}
}

func (g *group) startLoad(services []*programs.SpringService) (stop func()) {
	done := make(chan struct{})
	var routes sync.WaitGroup
	for i, m := range g.members {
		for _, client := range m.clients {
			routes.Go(func() {
				for {
					for _, target := range g.services {
						call := services[i].Call(client, target, g.path(m, client)).Repeat(1)
						g.mu.Lock()
						g.calls = append(g.calls, call...)
						g.mu.Unlock()
					}
					select {
					case <-done:
						return
					case <-time.After(callInterval):
					}
				}
			})
		}
	}
	stop = sync.OnceFunc(func() {
		close(done)
		routes.Wait()
	})
	g.t.Cleanup(stop)
	return stop
}

func (g *group) record() harness.Calls {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.calls)
}

func (g *group) sees(service string, addrs ...string) (err error) {
	for _, running := range g.running {
		err = errors.Join(err, running.Sees(service, addrs...))
	}
	return err
}
