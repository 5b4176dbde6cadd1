package identity

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"time"
)

const rootIDLength = 16

// RootID is the start of a certificate's SHA-256 fingerprint.
func RootID(root *x509.Certificate) string {
	sum := sha256.Sum256(root.Raw)
	return hex.EncodeToString(sum[:])[:rootIDLength]
}

// WithoutBOM drops the mark that some editors put first, which would hide a file's first PEM block.
func WithoutBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\ufeff")) }

// ParseCertificates returns at least one certificate, or an error. It passes over other blocks, such as a key.
func ParseCertificates(text []byte) (certificates []*x509.Certificate, err error) {
	for block, rest := pem.Decode(WithoutBOM(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		certificates = append(certificates, certificate)
	}
	if certificates == nil {
		return nil, errors.New("it holds no PEM certificate")
	}
	if begun := bytes.Count(text, []byte("-----BEGIN CERTIFICATE-----")); begun != len(certificates) {
		return nil, fmt.Errorf("only %d of its %d certificates are whole", len(certificates), begun)
	}
	return certificates, nil
}

// EncodeCertificates returns PEM.
func EncodeCertificates(certificates ...*x509.Certificate) (text []byte) {
	for _, certificate := range certificates {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
	}
	return text
}

// EncodeKey returns PKCS #8 in PEM.
func EncodeKey(key any) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}

// Verify returns the root under which a chain is good for both ends of a connection.
func Verify(chain, roots []*x509.Certificate, at time.Time) (root *x509.Certificate, err error) {
	pool := func(certificates []*x509.Certificate) *x509.CertPool {
		pool := x509.NewCertPool()
		for _, certificate := range certificates {
			pool.AddCert(certificate)
		}
		return pool
	}
	options := x509.VerifyOptions{Roots: pool(roots), Intermediates: pool(chain[1:]), CurrentTime: at}
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		options.KeyUsages = []x509.ExtKeyUsage{usage}
		paths, err := chain[0].Verify(options)
		if err != nil {
			return nil, err
		}
		root = paths[0][len(paths[0])-1]
	}
	return root, nil
}
