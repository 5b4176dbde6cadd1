package keeper

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/identity"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/pemfile"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/internal/workload"
)

// SuppliedFiles are kept current by another issuer, such as SPIRE or Vault.
type SuppliedFiles struct{ Cert, Key, Roots string }

// rereadInterval is between looks at the files. They are small, and a look needs no support from the file system.
const rereadInterval = time.Second

// supplied copies another issuer's files once they agree with each other, since it may write them one at a time.
type supplied struct {
	app     string
	paths   SuppliedFiles
	servers jsonapi.Servers

	good files
	leaf *x509.Certificate
	// polled gets the outcome of the report in flight, which no server may make the next look wait for.
	polled chan error
	// pollErr is that of the last report.
	pollErr error
}

func newSupplied(opts Options) *supplied {
	return &supplied{app: opts.App, paths: opts.Supplied, servers: slices.Clone(opts.Servers)}
}

// current calls a certificate overdue only in its last twentieth, since some issuers renew at nine tenths.
func (s *supplied) current() (files, identity.Holder) {
	overdue := s.leaf.NotAfter.Add(-s.leaf.NotAfter.Sub(s.leaf.NotBefore) / 20)
	return s.good, identity.Holder{Kind: identity.Supplied, TrustDomain: s.leaf.URIs[0].Host, Overdue: overdue, Expires: s.leaf.NotAfter}
}

// refresh gives a Refusal for all but what the issuer's next write is likely to cure.
func (s *supplied) refresh(context.Context) error {
	var next files
	for path, text := range map[*string]*string{&s.paths.Cert: &next.chain, &s.paths.Key: &next.key, &s.paths.Roots: &next.roots} {
		content, err := os.ReadFile(*path)
		if errors.Is(err, fs.ErrNotExist) {
			return err
		} else if err != nil {
			return s.refuse(err)
		}
		*text = string(pemfile.WithoutBOM(content))
	}
	if next == s.good && s.leaf != nil && time.Now().Before(s.leaf.NotAfter) {
		return nil
	}
	leaf, _, err := next.verify(time.Now())
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return fmt.Errorf("%s: %w", s.paths.Cert, err)
	} else if err != nil {
		return s.refuse(err)
	}
	if len(leaf.URIs) != 1 || leaf.URIs[0].String() != workload.SPIFFEID(leaf.URIs[0].Host, s.app) {
		return s.refuse(fmt.Errorf("%s names %q, and must name only %s", s.paths.Cert, leaf.URIs, workload.SPIFFEID("TRUST-DOMAIN", s.app)))
	}
	s.good, s.leaf = next, leaf
	return nil
}

// refuse is final only at the start. Later, the files may be half written.
func (s *supplied) refuse(err error) error {
	if err = fmt.Errorf("the identity's files: %w", err); s.leaf == nil {
		return Refusal{err}
	}
	return err
}

func (s *supplied) poll(ctx context.Context, report url.Values, _ bool) error {
	if s.polled == nil {
		s.polled = make(chan error, 1)
		report.Set("wait", "true")
		go func(outcome chan<- error) {
			_, err := call[identity.Trust](ctx, s.servers, pollTimeout, identity.ReportRoute, report)
			// A credential that only reads is enough for calls going out, and then there is nobody to report to.
			if status := statusOf(err); status == http.StatusUnauthorized || status == http.StatusForbidden {
				wait.For(ctx, complaintInterval)
				err = nil
			}
			outcome <- err
		}(s.polled)
	}
	select {
	case s.pollErr = <-s.polled:
		s.polled = nil
	case <-time.After(rereadInterval):
	case <-ctx.Done():
	}
	return s.pollErr
}

// verify checks that the three files belong together.
func (f files) verify(at time.Time) (leaf, root *x509.Certificate, err error) {
	chain, err := pemfile.Certificates([]byte(f.chain))
	if err != nil {
		return nil, nil, fmt.Errorf("the certificate: %w", err)
	}
	if _, err := tls.X509KeyPair([]byte(f.chain), []byte(f.key)); err != nil {
		return nil, nil, fmt.Errorf("the key: %w", err)
	}
	roots, err := pemfile.Certificates([]byte(f.roots))
	if err != nil {
		return nil, nil, fmt.Errorf("the roots: %w", err)
	}
	root, err = identity.Verify(chain, roots, at)
	return chain[0], root, err
}
