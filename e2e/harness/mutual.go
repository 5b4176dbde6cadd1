package harness

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/workload"
)

// AppID is an app's SPIFFE ID in the default trust domain.
func AppID(app string) string { return workload.SPIFFEID(workload.DefaultTrustDomain, app) }

// IdentityDir writes a certificate for an app, as a sidecar would, and returns the directory.
func (a *Authority) IdentityDir(app string) string {
	a.t.Helper()
	return WriteIdentity(a.t, a.Issue(AppID(app)), a.Cert)
}

// IssueExpired is Issue for a certificate that ran out an hour ago.
func (a *Authority) IssueExpired(id string) KeyPair {
	a.t.Helper()
	uri, err := url.Parse(id)
	Must(a.t, err)
	return sign(a.t, &x509.Certificate{URIs: []*url.URL{uri}, NotAfter: time.Now().Add(-time.Hour)}, a.parsed)
}

// WriteIdentity lays a certificate and the roots to trust out as a proxy expects them, and returns the directory.
func WriteIdentity(t T, own KeyPair, roots string) string {
	t.Helper()
	dir := t.TempDir()
	Must(t, os.Mkdir(filepath.Join(dir, workload.CurrentLink), 0o700))
	for name, text := range map[string]string{workload.CertificateFile: own.Cert, workload.KeyFile: own.Key, workload.RootsFile: roots} {
		Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

// Presenting is a TLS client that shows a certificate, or none if it is zero, and believes any server.
func Presenting(own KeyPair) *tls.Config {
	return &tls.Config{
		InsecureSkipVerify:   true,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own.parsed, nil },
	}
}

// StartProxy starts an Envoy from what `rollcall bootstrap` prints with the flags.
func (s *Server) StartProxy(flags ...string) *Envoy {
	s.t.Helper()
	return StartEnvoy(s.t, EnvoyOptions{Bootstrap: Succeed(s.t, append([]string{"bootstrap", "--xds-addr", s.XDSAddr}, flags...)...)})
}

// Inbound is a sidecar that takes mutual TLS for one instance.
type Inbound struct {
	*Envoy
	// MeshAddr is where it does so, and Instance the registration that says so.
	MeshAddr string
	Instance Instance
}

// StartInbound starts an instance's sidecar with the certificate in a directory. It does not register the instance.
func (s *Server) StartInbound(identityDir string, instance Instance) *Inbound {
	s.t.Helper()
	ip, appPort := SplitAddr(s.t, instance.Addr)
	port := FreePort(s.t)
	in := &Inbound{MeshAddr: fmt.Sprint(ip, ":", port), Instance: instance.WithInboundPort(port)}
	bootstrap := Succeed(s.t, "bootstrap", "--xds-addr", s.XDSAddr, "--name", instance.App, "--id", in.MeshAddr,
		"--identity-dir", identityDir, "--inbound-listen", in.MeshAddr, "--inbound-app", fmt.Sprint("127.0.0.1:", appPort))
	in.Envoy = StartEnvoy(s.t, EnvoyOptions{Bootstrap: bootstrap, Metadata: Object{"sidecar.extra-ports": "none"}})
	return in
}

// WithInboundPort returns the registration of an instance whose sidecar takes mutual TLS on the port.
func (i Instance) WithInboundPort(port int) Instance {
	metadata := map[string]string{workload.InboundPortLabel: fmt.Sprint(port)}
	maps.Copy(metadata, i.Metadata)
	i.Metadata = metadata
	return i
}
