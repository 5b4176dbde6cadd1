package main

import (
	"cmp"
	"fmt"
	"net/http"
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
	clients, err := client.NewAll([]string{server}, transport)
	if err != nil {
		return nil, err
	}
	return clients[0], nil
}

// transport reads the token and the certificate again as it needs them, so that they can rotate.
// Its users must not follow redirects, which would take the token elsewhere.
func (c connection) transport() (http.RoundTripper, error) {
	transport, err := client.TLSFiles{CA: c.ca, Cert: c.cert, Key: c.key, FlagPrefix: "--"}.Transport()
	if err != nil {
		return nil, err
	}
	if _, err := c.token(); err != nil {
		return nil, err
	}
	return bearer{token: c.token, next: transport}, nil
}

func (c connection) token() (string, error) {
	if c.tokenFile == "" {
		return strings.TrimSpace(os.Getenv("ROLLCALL_TOKEN")), nil
	}
	token, err := client.ReadSecret(c.tokenFile)
	if err != nil {
		return "", fmt.Errorf("--token-file: %w", err)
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
