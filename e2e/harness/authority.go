package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"strings"
	"time"
)

// KeyPair is a certificate and its key, in PEM.
type KeyPair struct {
	Cert, Key string

	parsed tls.Certificate
}

// Authority is a certificate authority that lasts as long as a test.
type Authority struct {
	KeyPair

	t T
}

// NewAuthority returns a new self-signed authority.
func NewAuthority(t T, name string) *Authority {
	t.Helper()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	return &Authority{sign(t, template, tls.Certificate{}), t}
}

// Issue returns a certificate for a server or a client. Each name is an IP address, a URI or a DNS name.
func (a *Authority) Issue(names ...string) KeyPair {
	a.t.Helper()
	template := &x509.Certificate{
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if strings.Contains(name, "://") {
			uri, err := url.Parse(name)
			Must(a.t, err)
			template.URIs = append(template.URIs, uri)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return sign(a.t, template, a.parsed)
}

// ClientConfig trusts this authority alone, and presents own, if given, whichever authorities the server names.
func (a *Authority) ClientConfig(own ...KeyPair) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(a.parsed.Leaf)
	if len(own) > 0 {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own[0].parsed, nil }
	}
	return config
}

// sign makes a self-signed certificate if issuer is zero.
func sign(t T, template *x509.Certificate, issuer tls.Certificate) KeyPair {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(t, err)
	if issuer.Leaf == nil {
		issuer = tls.Certificate{Leaf: template, PrivateKey: key}
	}
	if template.NotAfter.IsZero() {
		template.NotAfter = time.Now().Add(24 * time.Hour)
	}
	template.NotBefore = template.NotAfter.Add(-25 * time.Hour)
	certDER, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	Must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	Must(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	parsed, err := tls.X509KeyPair(certPEM, keyPEM)
	Must(t, err)
	return KeyPair{string(certPEM), string(keyPEM), parsed}
}
