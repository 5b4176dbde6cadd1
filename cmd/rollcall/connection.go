package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

// serverURLs reads the values of --server, each of which may be a list with commas.
func serverURLs(values ...string) []string {
	list := cmp.Or(strings.Join(values, ","), os.Getenv("ROLLCALL_SERVER"), "http://127.0.0.1:8761")
	return withSchemes(strings.Split(strings.TrimRight(list, ", "), ",")...)
}

// withSchemes takes a bare address for plain HTTP, unless that guess would send a password in the clear.
func withSchemes(servers ...string) (urls []string) {
	for _, server := range servers {
		if server = strings.TrimSpace(server); server != "" && !strings.Contains(server, ":/") && !strings.Contains(server, "@") {
			server = "http://" + server
		}
		urls = append(urls, server)
	}
	return urls
}

// fetchList reads a Eureka server's whole registry.
func fetchList(ctx context.Context, server *client.Client) (codec.List, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, errors.New("no answer within a minute"))
	defer cancel()
	return server.Fetch(ctx)
}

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

// transport reads the token and the certificate again as it needs them, so that they can rotate.
// Its users must not follow redirects, which would take the token elsewhere.
func (c connection) transport() (bearer, error) {
	transport, err := client.TLSFiles{CA: c.ca, Cert: c.cert, Key: c.key, FlagPrefix: "--"}.Transport()
	if err == nil {
		_, err = c.token()
	}
	return bearer{token: c.token, next: transport}, err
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
