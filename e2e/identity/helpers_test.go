// Package identity tests certificates, their rotation and the inbound port's declaration, with real Envoys.
package identity

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/internal/identity"
	"github.com/rollcall-mesh/rollcall/internal/pemfile"
	"github.com/rollcall-mesh/rollcall/internal/workload"
)

// lifetime has sidecars renew every seven seconds or so, and leaves a slow machine twelve for a node's restart.
const lifetime = 20 * time.Second

var shortLived = []string{"--certificate-lifetime", lifetime.String()}

// sidecar is `rollcall sidecar` on ports of its own.
type sidecar struct {
	*harness.Process
	addr, inbound string
	dir           files
}

func sidecarCommand(t *testing.T, app string, nodes []*harness.Server, args ...string) (harness.Command, string) {
	t.Helper()
	addr := harness.FreeAddr(t)
	command := harness.Command{Name: app + "'s sidecar", Path: harness.Binary(t), Env: []string{"GOMAXPROCS=1"}, Args: []string{
		"sidecar", "--app", app, "--envoy", harness.EnvoyBinary(t), "--listen", addr, "--admin-port", strconv.Itoa(harness.FreePort(t)), "--views", "none",
	}}
	for _, node := range nodes {
		command.Args = append(command.Args, "--server", node.URL, "--xds-addr", node.XDSAddr)
	}
	command.Args = append(command.Args, args...)
	return command, addr
}

// launchSidecar puts the sidecar in front of a backend, unless that is nil.
func launchSidecar(t *testing.T, app string, backend *harness.Backend, nodes []*harness.Server, args ...string) *sidecar {
	t.Helper()
	s := &sidecar{dir: files(t.TempDir())}
	if args = append(args, "--identity-dir", string(s.dir)); backend != nil {
		s.inbound = harness.FreeAddr(t)
		args = append(args, "--ip", "127.0.0.1", "--port", portOf(backend.Addr), "--inbound-port", portOf(s.inbound))
	}
	command, addr := sidecarCommand(t, app, nodes, args...)
	s.Process, s.addr = harness.Start(t, command), addr
	return s
}

func (s *sidecar) ready() *sidecar {
	s.WaitLog("the sidecar is ready")
	return s
}

func (s *sidecar) request(service string) harness.Request {
	return harness.Request{URL: "http://" + s.addr + "/", Host: service}
}

func portOf(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }

// files is an identity's directory.
type files string

func (f files) load() (pair tls.Certificate, roots []*x509.Certificate, err error) {
	version, err := filepath.EvalSymlinks(filepath.Join(string(f), workload.CurrentLink))
	if err != nil {
		return pair, nil, err
	}
	pair, err = tls.LoadX509KeyPair(filepath.Join(version, "cert.pem"), filepath.Join(version, "key.pem"))
	text, readErr := os.ReadFile(filepath.Join(version, "roots.pem"))
	roots, parseErr := pemfile.Certificates(text)
	return pair, roots, errors.Join(err, readErr, parseErr)
}

func (f files) must(t *testing.T) (pair tls.Certificate, roots []*x509.Certificate) {
	t.Helper()
	harness.Eventually(t, func() (err error) {
		pair, roots, err = f.load()
		return err
	})
	return pair, roots
}

// awaitRenewal returns once the files hold another certificate, for another key.
func (f files) awaitRenewal(t *testing.T) {
	t.Helper()
	before, _ := f.must(t)
	harness.Eventually(t, func() error {
		if now, _ := f.must(t); slices.Equal(now.Leaf.RawSubjectPublicKeyInfo, before.Leaf.RawSubjectPublicKeyInfo) {
			return errors.New("the key and the certificate have not been renewed")
		}
		return nil
	})
}

// handshakes calls an inbound port on a new connection each time. Envoy's own connections last, and so would hide a
// moment in which one end did not trust the other.
func handshakes(to string, load func() (tls.Certificate, []*x509.Certificate, error)) harness.Request {
	config := &tls.Config{
		InsecureSkipVerify: true, // a SPIFFE certificate has no host name
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, _, err := load()
			return &pair, err
		},
		VerifyConnection: func(state tls.ConnectionState) error {
			_, roots, err := load()
			if err == nil {
				_, err = identity.Verify(state.PeerCertificates, roots, time.Now())
			}
			return err
		},
	}
	return harness.Request{URL: "https://" + to + "/", Client: &http.Client{
		Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}, Timeout: harness.Patience,
	}}
}

// trickle sends a request every 50 ms, since handshakes are dear. stop fails the test if any failed.
func trickle(t *testing.T, requests ...harness.Request) (stop func()) {
	done, outcome := make(chan struct{}), make(chan harness.Calls, 1)
	go func() {
		var calls harness.Calls
		for last := false; !last; {
			select {
			case <-done:
				last = true
			case <-t.Context().Done():
				last = true
			case <-time.After(50 * time.Millisecond):
			}
			for _, request := range requests {
				calls = append(calls, request.Repeat(1)...)
			}
		}
		outcome <- calls
	}()
	return func() {
		t.Helper()
		close(done)
		harness.Must(t, (<-outcome).OK())
	}
}

// allEncrypted fails if a call has reached the backend other than through its sidecar, from checkout.
func allEncrypted(t *testing.T, backend *harness.Backend) {
	t.Helper()
	calls := 0
	for _, received := range backend.Received() {
		if received.Header.Get(harness.RequestHeader) == "" {
			continue
		}
		if calls++; !strings.Contains(received.Header.Get("X-Forwarded-Client-Cert"), "/app/checkout") {
			t.Fatalf("a call at %s came in plain text", received.At.Format("15:04:05.000"))
		}
	}
	if calls == 0 {
		t.Fatal("no call reached the backend")
	}
}

// inboundPort returns nil if a node lists the only instance of orders with the port, which may be empty.
func inboundPort(node *harness.Server, want string) error {
	instances, _, err := harness.List[struct{ Metadata map[string]string }](node.Eureka(), "apps")
	if err == nil && (len(instances) != 1 || instances[0].Metadata[workload.InboundPortLabel] != want) {
		err = fmt.Errorf("%s lists %v, want the inbound port %q", node.EurekaAddr, instances, want)
	}
	return err
}

func statusOf(t *testing.T, node *harness.Server) (status identity.Status) {
	t.Helper()
	harness.Must(t, json.Unmarshal([]byte(harness.Succeed(t, "identity", "status", "-o", "json", "--server", node.URL)), &status))
	return status
}

// keep runs `rollcall identity keep`, which is a sidecar's part with no Envoy.
func keep(t *testing.T, app string, node *harness.Server, args ...string) (*harness.Process, files) {
	t.Helper()
	dir := t.TempDir()
	return harness.Start(t, harness.Command{Name: app + "'s keeper", Path: harness.Binary(t), Args: append([]string{
		"identity", "keep", "--app", app, "--dir", dir, "--server", node.URL, "--reread", "0s",
	}, args...)}), files(dir)
}
