package auth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/pemfile"
	"github.com/rollcall-mesh/rollcall/internal/watch"
)

// TLSFiles are the paths of a port's PEM files. With none, the port is plain.
type TLSFiles struct {
	Cert, Key string
	// ClientCA holds the authorities whose certificates identify callers.
	ClientCA string
}

// port is one of the two addresses that a server listens on.
type port struct {
	name string
	// flags is how the names of its TLS flags start.
	flags string
	addr  string
	files TLSFiles

	certificate atomic.Pointer[tls.Certificate]
	authorities atomic.Pointer[authorities]
}

type authorities struct {
	pool *x509.CertPool
	// keys outlast a reissue of an authority's certificate.
	keys map[string]bool
}

// load keeps the last good version of whatever it cannot read. A bad key pair does not hold up a change of authorities.
func (p *port) load() error {
	if p.files == (TLSFiles{}) {
		return nil
	}
	if p.files.Cert == "" || p.files.Key == "" {
		return fmt.Errorf("TLS on the %s port needs both %s-cert and %[2]s-key", p.name, p.flags)
	}
	return errors.Join(p.loadCertificate(), p.loadAuthorities())
}

func (p *port) loadCertificate() error {
	certificate, err := pemfile.KeyPair(p.files.Cert, p.files.Key)
	if err != nil {
		return fmt.Errorf("%s-cert %s and %[1]s-key %[3]s: %[4]w", p.flags, p.files.Cert, p.files.Key, err)
	}
	p.certificate.Store(&certificate)
	return nil
}

func (p *port) loadAuthorities() error {
	if p.files.ClientCA == "" {
		return nil
	}
	loaded, err := readAuthorities(p.files.ClientCA)
	if err != nil {
		return fmt.Errorf("%s-client-ca %s: %w", p.flags, p.files.ClientCA, err)
	}
	p.authorities.Store(loaded)
	return nil
}

func readAuthorities(path string) (*authorities, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	certificates, err := pemfile.Certificates(text)
	if err != nil {
		return nil, err
	}
	loaded := &authorities{x509.NewCertPool(), map[string]bool{}}
	for _, certificate := range certificates {
		loaded.pool.AddCert(certificate)
		loaded.keys[string(certificate.RawSubjectPublicKeyInfo)] = true
	}
	return loaded, nil
}

func (p *port) watch(ctx context.Context, log *zap.Logger, changed func()) {
	paths := slices.DeleteFunc([]string{p.files.Cert, p.files.Key, p.files.ClientCA}, func(path string) bool { return path == "" })
	watch.Paths(ctx, log, func() []string { return paths }, func() {
		if err := p.load(); err != nil {
			log.Error("cannot reload TLS files, so the last good ones stay in use", zap.String("port", p.name), zap.Error(err))
		} else {
			log.Info("loaded TLS files", zap.String("port", p.name), zap.Time("expires", p.certificate.Load().Leaf.NotAfter))
		}
		changed()
	})
}

// trusts is asked on every request, because a connection outlives the authorities that its handshake was checked by.
func (p *port) trusts(chains [][]*x509.Certificate) bool {
	trusted := p.authorities.Load()
	return trusted != nil && slices.ContainsFunc(chains, func(chain []*x509.Certificate) bool {
		return trusted.keys[string(chain[len(chain)-1].RawSubjectPublicKeyInfo)]
	})
}

// tlsConfig is nil for a plain port. A client certificate is optional in the handshake, so that callers with tokens
// and health checks can share the port; roles decide the rest.
func (p *port) tlsConfig(protocols ...string) *tls.Config {
	if p.files.Cert == "" {
		return nil
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		NextProtos: protocols,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			config := &tls.Config{
				MinVersion:   tls.VersionTLS12,
				NextProtos:   protocols,
				Certificates: []tls.Certificate{*p.certificate.Load()},
			}
			if trusted := p.authorities.Load(); trusted != nil {
				config.ClientAuth, config.ClientCAs = tls.VerifyClientCertIfGiven, trusted.pool
			}
			return config, nil
		},
	}
}
