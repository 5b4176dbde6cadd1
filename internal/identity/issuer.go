package identity

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/pemfile"
	"github.com/rollcall-mesh/rollcall/internal/workload"
)

const (
	rootLifetime = 10 * 365 * 24 * time.Hour
	// backdating lets a host whose clock is behind accept a new certificate.
	backdating = time.Hour
)

// issuer is a key that signs certificates.
type issuer struct {
	key crypto.Signer
	// chain leads from the key's own certificate to its root, which may be the same.
	chain []*x509.Certificate
	// born is its root's Born.
	born int64
}

func (i *issuer) root() *x509.Certificate { return i.chain[len(i.chain)-1] }
func (i *issuer) rootID() string          { return RootID(i.root()) }

// expires is when the first certificate of the chain does.
func (i *issuer) expires() time.Time {
	first := i.chain[0].NotAfter
	for _, certificate := range i.chain {
		first = earlier(first, certificate.NotAfter)
	}
	return first
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// newIssuer makes a key and a root for it. Verifiers look roots up by name, so each has its own.
func newIssuer(trustDomain string, born int64) (*issuer, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Rollcall root " + strings.ToLower(rand.Text()[:12])},
		URIs:      []*url.URL{{Scheme: "spiffe", Host: trustDomain}},
		NotBefore: now.Add(-backdating), NotAfter: now.Add(rootLifetime),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	root, err := x509.ParseCertificate(der)
	return &issuer{key: key, chain: []*x509.Certificate{root}, born: born}, err
}

func parseIssuer(chainPEM, keyPEM []byte) (*issuer, error) {
	chain, err := pemfile.Certificates(chainPEM)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(EncodeCertificates(chain...), pemfile.WithoutBOM(keyPEM))
	if err != nil {
		return nil, fmt.Errorf("the key must be unencrypted, and belong to the first certificate: %w", err)
	}
	return &issuer{key: pair.PrivateKey.(crypto.Signer), chain: chain}, nil
}

// loadIssuer reads the user's own authority, and proves with a trial certificate that sidecars would accept its work.
func loadIssuer(certFile, keyFile, trustDomain string) (*issuer, error) {
	chainPEM, err := os.ReadFile(certFile)
	if err != nil {
		return nil, fmt.Errorf("--issuer-cert: %w", err)
	}
	keyPEM, err := os.ReadFile(keyFile)
	if err != nil {
		return nil, fmt.Errorf("--issuer-key: %w", err)
	}
	loaded, err := parseIssuer(chainPEM, keyPEM)
	if err == nil {
		err = loaded.try(trustDomain)
	}
	if err != nil {
		return nil, fmt.Errorf("--issuer-cert %s: %w", certFile, err)
	}
	return loaded, nil
}

func (i *issuer) try(trustDomain string) error {
	switch root := i.root(); {
	case !i.chain[0].IsCA:
		return errors.New("the first certificate is not a CA's, so it cannot sign others")
	case root.CheckSignatureFrom(root) != nil:
		return errors.New("the last certificate is not a root; append the rest of the chain")
	}
	chainPEM, err := i.sign(i.key.Public(), workload.SPIFFEID(trustDomain, "trial"), time.Now().Add(time.Minute))
	if err != nil {
		return err
	}
	chain, err := pemfile.Certificates(chainPEM)
	if err == nil {
		_, err = Verify(chain, []*x509.Certificate{i.root()}, time.Now())
	}
	if err != nil {
		return fmt.Errorf("what it signs would be refused: %w", err)
	}
	return nil
}

// sign returns a certificate for a server and a client, followed by the chain up to but without the root.
func (i *issuer) sign(public crypto.PublicKey, id string, expires time.Time) ([]byte, error) {
	uri, err := url.Parse(id)
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{Organization: []string{"Rollcall"}}, URIs: []*url.URL{uri},
		NotBefore: time.Now().Add(-backdating), NotAfter: expires,
		BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, i.chain[0], public, i.key)
	if err != nil {
		return nil, err
	}
	return append(EncodeCertificates(&x509.Certificate{Raw: der}), EncodeCertificates(i.chain[:len(i.chain)-1]...)...), nil
}

// keyOfRequest takes nothing from a certificate request but its key.
func keyOfRequest(der []byte) (crypto.PublicKey, error) {
	request, err := x509.ParseCertificateRequest(der)
	if err != nil {
		return nil, err
	}
	if key, ok := request.PublicKey.(*ecdsa.PublicKey); !ok || key.Curve != elliptic.P256() {
		return nil, errors.New("its key is not ECDSA on P-256")
	}
	return request.PublicKey, request.CheckSignature()
}
