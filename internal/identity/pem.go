package identity

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"time"
)

const rootIDLength = 16

// RootID is the start of a certificate's SHA-256 fingerprint.
func RootID(root *x509.Certificate) string {
	sum := sha256.Sum256(root.Raw)
	return hex.EncodeToString(sum[:])[:rootIDLength]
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
