// Package traffic checks what Rollcall learns from real proxies' reports, and what it does about it.
package traffic

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/internal/traffic"
)

// startProxy starts an Envoy from the bootstrap that Rollcall prints for an app.
func startProxy(t *testing.T, app string, xds []string, edit func(harness.Object), flags ...string) *harness.Envoy {
	t.Helper()
	printed := harness.Succeed(t, append([]string{"bootstrap", "--name", app}, flags...)...)
	return harness.StartEnvoy(t, harness.EnvoyOptions{Bootstrap: printed, XDS: xds, Edit: edit})
}

// serve registers an instance whose id is its service's name and its own. A nil handler refuses connections.
func serve(t *testing.T, server *harness.Server, service, name, version string, handler http.HandlerFunc) *harness.Backend {
	t.Helper()
	backend := harness.NewBackend(t, name)
	if handler != nil {
		backend.Serve(handler)
	}
	server.Eureka().Register(harness.Instance{App: service, ID: service + "-" + name, Addr: backend.Addr, Metadata: map[string]string{"version": version}})
	return backend
}

func succeed(http.ResponseWriter, *http.Request) {}

func fail(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }

// awaitRow waits for the first row of a table that passes a test.
func awaitRow(t *testing.T, server *harness.Server, query string, test func(traffic.Row) bool) (row traffic.Row) {
	t.Helper()
	harness.Eventually(t, func() error {
		var table traffic.Table
		if err := server.Get("/api/v1/traffic?" + query).JSON(&table); err != nil {
			return err
		}
		i := slices.IndexFunc(table.Rows, test)
		if i < 0 {
			return fmt.Errorf("%s has only %+v", query, table.Rows)
		}
		row = table.Rows[i]
		return nil
	})
	return row
}

func cli(t *testing.T, server *harness.Server, args ...string) harness.Result {
	t.Helper()
	return harness.Rollcall(t, append(args, "--server", server.URL)...)
}

// together runs all cases at once. They mostly wait, so they need not queue for -parallel.
func together(t *testing.T, cases map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, run := range cases {
		running.Go(func() { t.Run(name, run) })
	}
	running.Wait()
}
