// Package views_test moves callers onto a real Envoy and back, with the built binary.
package views_test

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const linger = 2 * time.Second

// nowhere is the address of instances that get no traffic.
const nowhere = "127.0.0.1:9"

func viewURL(server *harness.Server, view string) string {
	return server.URL + "/views/" + view + "/eureka/"
}

// ports gives each service the address at which a sidecar opens it.
type ports map[string]string

// canary returns a config with one view, and further lines for it.
func canary(services ports, lines ...string) string {
	var listed []string
	for service, addr := range services {
		listed = append(listed, service+": "+addr[strings.LastIndexByte(addr, ':')+1:])
	}
	return fmt.Sprintf("views:\n  canary:\n    linger: %v\n    services: {%s}\n    %s\n", linger, strings.Join(listed, ", "), strings.Join(lines, "\n    "))
}

func startSidecar(t harness.T, servers ...*harness.Server) *harness.Envoy {
	t.Helper()
	var options harness.EnvoyOptions
	for _, server := range servers {
		options.XDS = append(options.XDS, server.XDSAddr)
	}
	return harness.StartEnvoy(t, options)
}

func startService(t harness.T, eureka *harness.Eureka, name string) *harness.Backend {
	t.Helper()
	backend := harness.StartBackend(t, name)
	eureka.Register(harness.Instance{App: name, Addr: backend.Addr, Interval: time.Second})
	return backend
}

// awaitState waits until the migration report shows a service of the view canary in a state, for a reason.
func awaitState(t harness.T, server *harness.Server, service, state, reason string) {
	t.Helper()
	harness.Eventually(t, func() error {
		var report struct {
			Views []struct {
				Services []struct{ State, Reason string }
			}
		}
		if err := server.Get("/api/v1/migration?view=canary&service=" + url.QueryEscape(service)).JSON(&report); err != nil {
			return err
		}
		for _, s := range report.Views[0].Services {
			if s.State == state && strings.Contains(s.Reason, reason) {
				return nil
			}
		}
		return fmt.Errorf("%s is %+v, want %s because of %q", service, report.Views[0].Services, state, reason)
	})
}

func awaitClosed(t harness.T, addr string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if harness.Listening(addr) == nil {
			return errors.New(addr + " is still open")
		}
		return nil
	})
}

// answers returns nil if a backend answers at an address.
func answers(addr, backend string) error {
	reply := harness.Get("http://" + addr + "/")
	if err := reply.OK(); err != nil || reply.Backend() == backend {
		return err
	}
	return fmt.Errorf("%s answered at %s, want %s", reply.Backend(), addr, backend)
}
