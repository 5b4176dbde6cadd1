//go:build soak

package soak_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/internal/rollout"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/internal/workload"
)

// certificateLifetime has sidecars renew about three times a minute.
const certificateLifetime = time.Minute

// Retries hide a bad version's failures from callers, and not from the judge.
const config = `
services:
  ledger: {mtls: strict, allow: [checkout]}
  payments: {rollout: {steps: [20], step-time: 2s}, retries: {statuses: [500], methods: [GET, POST]}, outliers: {eject-for: 1s}}
`

// sidecar is `rollcall sidecar` on ports of its own.
type sidecar struct {
	*harness.Process
	app, addr, adminAddr, identityDir string
}

func startSidecar(t *testing.T, server *harness.Server, app string, args ...string) *sidecar {
	adminPort := strconv.Itoa(harness.FreePort(t))
	s := &sidecar{app: app, addr: harness.FreeAddr(t), adminAddr: "127.0.0.1:" + adminPort, identityDir: t.TempDir()}
	s.Process = harness.Start(t, harness.Command{Name: app + "'s sidecar", Path: harness.Binary(t), Args: append([]string{
		"sidecar", "--app", app, "--server", server.URL, "--xds-addr", server.XDSAddr, "--envoy", harness.EnvoyBinary(t),
		"--listen", s.addr, "--admin-port", adminPort, "--identity-dir", s.identityDir, "--views", "none",
	}, args...)})
	s.WaitLog("the sidecar is ready")
	return s
}

// startMesh has checkout call ledger over mutual TLS, and payments while that is deployed again and again.
func (w *work) startMesh() []*sidecar {
	t, backend := w.t, harness.StartBackend(w.t, "ledger")
	ip, port := harness.SplitAddr(t, backend.Addr)
	ledger := startSidecar(t, w.server, "ledger", "--ip", ip, "--port", strconv.Itoa(port), "--inbound-port", strconv.Itoa(harness.FreePort(t)))
	w.server.Eureka().Register(harness.Instance{App: "ledger", Addr: backend.Addr})
	w.keepDeploying()

	checkout := startSidecar(t, w.server, "checkout")
	// Connections close after a second of idleness, so each call to ledger has a handshake, with the latest certificates.
	w.keepCalling("ledger", 1500*time.Millisecond, harness.Request{URL: "http://" + checkout.addr + "/", Host: "ledger"})
	w.keepCalling("payments", 50*time.Millisecond, harness.Request{URL: "http://" + checkout.addr + "/", Host: "payments"})
	sidecars := []*sidecar{checkout, ledger}
	for _, s := range sidecars {
		w.countCertificates(s)
	}
	return sidecars
}

func (w *work) countCertificates(s *sidecar) {
	seen, started := map[string]bool{}, time.Now()
	w.every(5*time.Second, "looks at "+s.app+"'s certificate", func(int) error {
		text, err := os.ReadFile(filepath.Join(s.identityDir, workload.CertificateFile))
		seen[string(text)] = true
		return err
	})
	w.atEnd(func() {
		if w.t.Logf("certificates of %s: %d", s.app, len(seen)); len(seen) < int(2*time.Since(started)/certificateLifetime) {
			w.t.Errorf("%s renewed its certificate less often than each half of a lifetime", s.app)
		}
	})
}

// keepDeploying starts a new version of payments as soon as the last is judged. Every third fails all its calls.
func (w *work) keepDeploying() {
	t, eureka := w.t, w.server.Eureka()
	version := func(n int, addr string) harness.Instance {
		return harness.Instance{
			App: "payments", ID: fmt.Sprint("payments-", n), Addr: addr, Metadata: map[string]string{"version": strconv.Itoa(n)},
			Interval: 24 * time.Hour, Duration: 72 * time.Hour,
		}
	}
	broken := harness.NewBackend(t, "broken").Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusInternalServerError)
	})).Addr
	stable, spare := version(0, harness.StartBackend(t, "blue").Addr), harness.StartBackend(t, "green").Addr
	harness.Must(t, eureka.Post(stable).OK())
	harness.Eventually(t, func() error {
		return harness.Contains(w.server.Get("/api/v1/rollout?service=payments").Body, `"from":["0"]`)
	})

	right, wrong := map[rollout.State]int{}, 0
	w.every(time.Second, "deploys", func(n int) error {
		next, want := version(n+1, spare), rollout.Promoted
		if n%3 == 2 {
			next.Addr, want = broken, rollout.RolledBack
		}
		if err := eureka.Post(next).OK(); err != nil {
			return err
		}
		status, err := w.awaitVerdict(next.Metadata["version"])
		switch {
		case w.ctx.Err() != nil:
			return nil
		case err != nil:
			return err
		case status.State == want:
			right[want]++
		case status.State == rollout.RolledBack:
			wrong++
			t.Log("a good version was rolled back:", status.Reason)
		default:
			return fmt.Errorf("version %s is %s, want %s: %s", status.Version, status.State, want, status.Reason)
		}
		if status.State == rollout.Promoted {
			stable, next, spare = next, stable, stable.Addr
		}
		return eureka.Do(http.MethodDelete, next.Path(), "").OK()
	})
	w.atEnd(func() {
		// The judge is a statistical test, so one good version may be unlucky.
		if t.Logf("right verdicts: %v; good versions rolled back: %d", right, wrong); len(right) < 2 || wrong > 1 {
			t.Error("rollouts were not judged as they should be")
		}
	})
}

func (w *work) awaitVerdict(version string) (status rollout.Status, err error) {
	ctx, cancel := context.WithTimeout(w.ctx, 5*time.Minute)
	defer cancel()
	for err == nil && (status.Version != version || status.State == rollout.InProgress) {
		if !wait.For(ctx, time.Second) {
			return status, fmt.Errorf("version %s has no verdict: %s", version, status.Reason)
		}
		err = w.server.Get("/api/v1/rollout?service=payments").JSON(&status)
	}
	return status, err
}
