package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
)

// defaultServer is the server of a command that is given no --server.
func defaultServer() string { return cmp.Or(os.Getenv("ROLLCALL_SERVER"), "http://127.0.0.1:8761") }

// connection is how a command proves itself to a server, and which servers it trusts.
type connection struct {
	tokenFile, ca, cert, key string
}

func (c *connection) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.tokenFile, "token-file", os.Getenv("ROLLCALL_TOKEN_FILE"), "`file` with a bearer token; or set ROLLCALL_TOKEN to the token")
	flags.StringVar(&c.ca, "ca", os.Getenv("ROLLCALL_CA"), "CA `file` that verifies the server (default: the system's)")
	flags.StringVar(&c.cert, "cert", os.Getenv("ROLLCALL_CERT"), "client certificate `file`")
	flags.StringVar(&c.key, "key", os.Getenv("ROLLCALL_KEY"), "key `file` for --cert")
}

// eurekaClient takes a Eureka service URL, or a server's bare address for its /eureka/.
func (c connection) eurekaClient(server string) (*client.Client, error) {
	transport, err := c.transport()
	if err != nil {
		return nil, err
	}
	if parsed, err := url.Parse(strings.TrimSpace(server)); err == nil && strings.Trim(parsed.Path, "/") == "" {
		server = parsed.JoinPath("eureka").String()
	}
	return client.New(server, transport)
}

// transport reads the token and the certificate again as it needs them, so that they can rotate.
// Its users must not follow redirects, which would take the token elsewhere.
func (c connection) transport() (http.RoundTripper, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.Proxy = nil // http_proxy is likely to be the sidecar, which knows only services
	transport.TLSClientConfig = &tls.Config{}
	if c.ca != "" {
		pem, err := os.ReadFile(c.ca)
		if err != nil {
			return nil, fmt.Errorf("--ca: %w", err)
		}
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--ca: %s holds no PEM certificate", c.ca)
		}
	}
	if c.cert != "" || c.key != "" {
		if _, err := c.certificate(nil); err != nil {
			return nil, err
		}
		transport.TLSClientConfig.GetClientCertificate = c.certificate
	}
	if _, err := c.token(); err != nil {
		return nil, err
	}
	return bearer{token: c.token, next: transport}, nil
}

func (c connection) certificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if c.cert == "" || c.key == "" {
		return nil, errors.New("--cert and --key go together")
	}
	certificate, err := tls.LoadX509KeyPair(c.cert, c.key)
	if err != nil {
		return nil, fmt.Errorf("--cert and --key: %w", err)
	}
	return &certificate, nil
}

func (c connection) token() (string, error) {
	if c.tokenFile == "" {
		return strings.TrimSpace(os.Getenv("ROLLCALL_TOKEN")), nil
	}
	text, err := os.ReadFile(c.tokenFile)
	if err != nil {
		return "", fmt.Errorf("--token-file: %w", err)
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(text), "\uFEFF"))
	if token == "" {
		return "", fmt.Errorf("--token-file: %s is empty", c.tokenFile)
	}
	return token, nil
}

// bearer adds a token to requests that have no credentials from their URL.
type bearer struct {
	token func() (string, error)
	next  http.RoundTripper
}

func (b bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	token, err := b.token()
	if err != nil {
		return nil, err
	}
	if token != "" && request.Header.Get("Authorization") == "" {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return b.next.RoundTrip(request)
}
