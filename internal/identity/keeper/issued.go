package keeper

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	cryptorand "crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/identity"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/pemfile"
)

// toleratedSkew is well within the time by which certificates are backdated.
const toleratedSkew = 10 * time.Minute

// issued is an identity from Rollcall. Each certificate has a new key.
type issued struct {
	servers jsonapi.Servers
	report  func() url.Values
	log     *zap.Logger

	bundle identity.Bundle
	digest string

	chain, key, root string
	// renewAt is by the wall clock, which runs on while the host sleeps. The others are by the server's.
	renewAt, overdue, expires time.Time
}

func (s *issued) current() (files, identity.Holder) {
	var roots strings.Builder
	for _, root := range s.bundle.Roots {
		roots.WriteString(root.PEM)
	}
	return files{s.chain, s.key, roots.String()},
		identity.Holder{Kind: identity.Issued, Roots: s.bundle.IDs(), Root: s.root, Overdue: s.overdue, Expires: s.expires}
}

// take leaves the roots as they are rather than write a file that Envoy would refuse.
func (s *issued) take(trust identity.Trust) error {
	if trust.Bundle == nil {
		return nil
	}
	for _, root := range trust.Bundle.Roots {
		if _, err := pemfile.Certificates([]byte(root.PEM)); err != nil {
			return fmt.Errorf("the server's root %.20q: %w", root.ID, err)
		}
	}
	next := trust.Bundle.Over(s.bundle, trust.Now)
	// The certificate is replaced at once if the server does not know its root, or names apps differently now.
	if !trust.Bundle.Current(s.root) || next.TrustDomain != s.bundle.TrustDomain {
		s.renewAt = time.Time{}
	}
	if len(next.Roots) > 0 {
		s.bundle = next
	}
	s.digest = trust.Digest
	return nil
}

func (s *issued) poll(ctx context.Context, report url.Values, waits bool) error {
	if report.Set("digest", s.digest); waits {
		report.Set("wait", "true")
	}
	trust, err := call[identity.Trust](ctx, s.servers, pollTimeout, identity.ReportRoute, report)
	if err != nil {
		return err
	}
	return s.take(trust)
}

func (s *issued) refresh(ctx context.Context) error {
	if time.Now().Before(s.renewAt) {
		return nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), cryptorand.Reader)
	if err != nil {
		return err
	}
	request, err := x509.CreateCertificateRequest(cryptorand.Reader, &x509.CertificateRequest{}, key)
	if err != nil {
		return err
	}
	query := s.report()
	query.Set("request", base64.RawURLEncoding.EncodeToString(request))
	reply, err := call[identity.Certificate](ctx, s.servers, callTimeout, identity.CertificateRoute, query)
	if err == nil {
		err = s.take(reply.Trust)
	}
	if err != nil {
		return err
	}
	if err := s.accept(reply, key); err != nil {
		return fmt.Errorf("the server's certificate is unusable: %w", err)
	}
	if skew := time.Since(reply.Now); skew.Abs() > toleratedSkew {
		s.log.Warn("this host's clock differs from the server's, so good certificates may be refused", zap.Duration("ahead", skew.Round(time.Second)))
	}
	return nil
}

// accept plans the renewal for about a third of the way through, so that over half is left for an outage.
func (s *issued) accept(reply identity.Certificate, key *ecdsa.PrivateKey) error {
	keyPEM, err := identity.EncodeKey(key)
	if err != nil {
		return err
	}
	present, _ := s.current()
	leaf, root, err := files{reply.Chain, string(keyPEM), present.roots}.verify(reply.Now)
	if err != nil {
		return err
	}
	life := leaf.NotAfter.Sub(reply.Now)
	s.chain, s.key, s.root = reply.Chain, string(keyPEM), identity.RootID(root)
	s.renewAt = time.Now().Round(0).Add(life/4 + rand.N(life/10+1))
	s.overdue, s.expires = reply.Now.Add(life/2), leaf.NotAfter
	return nil
}
