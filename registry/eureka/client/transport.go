package client

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/pemfile"
)

// TLSFiles say which servers a client trusts, and how it proves itself. All are optional.
type TLSFiles struct {
	CA, Cert, Key string
	// FlagPrefix comes before "ca", "cert" and "key" where errors name them: "--peer-", say.
	FlagPrefix string
}

// Transport reads the certificate again for each connection, so that it can rotate.
func (f TLSFiles) Transport() (*http.Transport, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.Proxy = nil // http_proxy is likely to be the sidecar, which knows only services
	transport.MaxIdleConnsPerHost = 64
	transport.TLSClientConfig = &tls.Config{}
	if f.CA != "" {
		pem, err := os.ReadFile(f.CA)
		if err != nil {
			return nil, fmt.Errorf("%sca: %w", f.FlagPrefix, err)
		}
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pemfile.WithoutBOM(pem)) {
			return nil, fmt.Errorf("%sca: %s holds no PEM certificate", f.FlagPrefix, f.CA)
		}
	}
	if f.Cert != "" || f.Key != "" {
		if _, err := f.certificate(nil); err != nil {
			return nil, err
		}
		transport.TLSClientConfig.GetClientCertificate = f.certificate
	}
	return transport, nil
}

func (f TLSFiles) certificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	flags := f.FlagPrefix + "cert and " + f.FlagPrefix + "key"
	if f.Cert == "" || f.Key == "" {
		return nil, errors.New(flags + " go together")
	}
	certificate, err := pemfile.KeyPair(f.Cert, f.Key)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flags, err)
	}
	return &certificate, nil
}

// ReadSecret returns the token or password in a file, without the marks and line ends that editors add.
func ReadSecret(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	secret := strings.TrimSpace(strings.TrimPrefix(string(text), "\uFEFF"))
	if secret == "" {
		return "", fmt.Errorf("%s is empty", path)
	}
	return secret, nil
}
