package identity_test

import (
	"context"
	"crypto/x509"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/identity"
	"github.com/rollcall-mesh/rollcall/internal/identity/inbound"
	"github.com/rollcall-mesh/rollcall/internal/identity/keeper"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/pemfile"
	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/registry"
)

const lifetime = 8 * time.Minute

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// background runs work until stop is called or the test ends.
func background(t testing.TB, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// node is a server that is reached in memory. Its fields are read at each start.
type node struct {
	*identity.Authority
	t         testing.TB
	access    auth.Options
	decisions *registry.Decisions
	keyFile   string
	handler   atomic.Pointer[http.ServeMux]
	stop      func()
}

func newNode(t testing.TB) *node {
	n := &node{t: t, access: auth.Options{EurekaAddr: "127.0.0.1:1", XDSAddr: "127.0.0.1:2"}}
	n.loseData()
	return n
}

func (n *node) loseData() {
	n.Authority, n.decisions, n.keyFile = nil, registry.New(registry.Options{}).Decisions(), filepath.Join(n.t.TempDir(), "keys.json")
}

func (n *node) start() *node {
	guard, err := auth.New(n.access)
	must(n.t, err)
	a, err := identity.New(identity.Options{
		TrustDomain: workload.DefaultTrustDomain, Lifetime: lifetime, KeyFile: n.keyFile, Decisions: n.decisions,
		Gate: &readiness.Gate{}, Ports: inbound.New(func() {}), OnChange: func() {}, Log: zap.NewNop(),
		Cluster: cluster.New(cluster.Options{Name: "node", Guard: guard, Backend: func() registry.BackendStatus { return registry.BackendStatus{} }}),
	})
	must(n.t, err)
	if n.Authority != nil {
		must(n.t, a.Recall(n.Remembered()))
	}
	mux := http.NewServeMux()
	mux.Handle(jsonapi.Prefix+identity.CertificateRoute, guard.Require(auth.Register, jsonapi.Handler[identity.Certificate](a.Issue)))
	mux.Handle(jsonapi.Prefix+identity.ReportRoute, guard.Require(auth.Register, jsonapi.Handler[identity.Trust](a.Report)))
	mux.Handle(jsonapi.Prefix+identity.RootsRoute, guard.Require(auth.Read, jsonapi.Handler[identity.Bundle](a.Roots)))
	n.handler.Store(mux)
	stop := background(n.t, a.Run)
	n.Authority, n.stop = a, func() {
		n.handler.Store(nil)
		stop()
	}
	return n
}

// rotate returns what holds the rotation up after a minute, or that it is done.
func (n *node) rotate(query url.Values) (progress identity.Progress) {
	_, err := n.Rotate(context.Background(), url.Values{"start": nil})
	for end := time.Now().Add(time.Minute); err == nil && progress.Step != identity.Done && time.Now().Before(end); time.Sleep(time.Second) {
		progress, err = n.Rotate(context.Background(), query)
	}
	must(n.t, err)
	return progress
}

// link is a client's way to a node.
type link struct {
	to   *node
	from string
	cut  atomic.Bool
}

func (l *link) RoundTrip(r *http.Request) (*http.Response, error) {
	handler, reply := l.to.handler.Load(), httptest.NewRecorder()
	if handler != nil && !l.cut.Load() {
		r = r.Clone(r.Context())
		r.RemoteAddr = l.from + ":1000"
		handler.ServeHTTP(reply, r)
	}
	if handler == nil || l.cut.Load() {
		return nil, errors.New("no route")
	}
	return reply.Result(), nil
}

func (l *link) servers() jsonapi.Servers {
	return jsonapi.Servers{{URL: "http://127.0.0.1", Transport: l}}
}

type sidecar struct {
	link
	dir  string
	stop func()
}

func (s *sidecar) read(t testing.TB) (chain, roots []*x509.Certificate) {
	read := func(name string) []*x509.Certificate {
		text, err := os.ReadFile(filepath.Join(s.dir, name))
		certificates, parseErr := pemfile.Certificates(text)
		if err = errors.Join(err, parseErr); err != nil {
			t.Error(err)
		}
		return certificates
	}
	return read(workload.CertificateFile), read(workload.RootsFile)
}

func (s *sidecar) accepts(t testing.TB, chain []*x509.Certificate) error {
	_, roots := s.read(t)
	_, err := identity.Verify(chain, roots, time.Now())
	return err
}

// mesh fails its test if any sidecar, after any change to its files, would refuse another or be refused by it.
type mesh struct {
	t  *testing.T
	mu sync.Mutex
	// checked are the sidecars that take calls.
	checked map[*sidecar]bool
}

func newMesh(t *testing.T) *mesh { return &mesh{t: t, checked: map[*sidecar]bool{}} }

func (m *mesh) check() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for caller := range m.checked {
		chain, _ := caller.read(m.t)
		for callee := range m.checked {
			if err := callee.accepts(m.t, chain); err != nil {
				m.t.Errorf("a call would fail at %s: %v", time.Now().Format(time.TimeOnly), err)
			}
		}
	}
}

func (m *mesh) include(s *sidecar, checked bool) {
	m.mu.Lock()
	if m.checked[s] = true; !checked {
		delete(m.checked, s)
	}
	m.mu.Unlock()
	m.check()
}

func (m *mesh) start(app string, n *node) *sidecar {
	s := &sidecar{link: link{to: n, from: "127.0.0.1"}, dir: m.t.TempDir()}
	directory, err := keeper.OpenDirectory(s.dir)
	must(m.t, err)
	m.t.Cleanup(directory.Close)
	k := keeper.New(keeper.Options{App: app, Name: "host", Directory: directory, Servers: s.servers(), Log: zap.NewNop(),
		Loaded: func(context.Context) error {
			m.check()
			return nil
		}})
	must(m.t, k.Start(m.t.Context()))
	s.stop = background(m.t, k.Run)
	m.include(s, true)
	synctest.Wait()
	return s
}
