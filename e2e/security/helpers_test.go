// Package security_test checks who may do what on the built binary.
//
// The promises of docs/security.md are held by these tests. Those marked * are in internal/auth.
//
//   - no open start: TestListeningElsewhereNeedsCredentialsOrTheFlag, TestStartRules*
//   - roles: TestEachRoleOnEveryRoute, TestEachRoleOnEveryXDSMethod, TestAFleetGetsCredentialsGradually
//   - names: TestARegistrantCannotReachAnothersService, TestARegistrantIsHeldToItsNames*
//   - secrets: TestSecretsWorkAndAreNeverShown, TestAFleetCostsOneCheckOfEachPassword*, TestAFloodOfGuessesStarvesNobody*
//   - the page's examples: TestEnvoyWithAToken, TestEnvoyWithMutualTLS
//   - reloads: TestCertificatesReload, TestRevokingACredentialEndsItsStreams, TestAReloadNeverOpensByOmission*
//   - web pages: TestWebPagesCannotUseALocalServer, TestRebinding*
//   - limits: TestInputPastALimitIsRefusedWithTheReason, TestExcessAndSilentConnections, TestSlowRequestsAreCutOff*,
//     and memory_linux_test.go
//   - long replies: TestAnEventStreamOutlivesEveryTimeout*, TestALargeReplyWaitsForASlowReaderButNotAStalledOne*
//
// The address rules are tested in snapshot, with nothing dialling, and the stream limits in xds.
package security_test

import (
	"context"
	"crypto/tls"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// nowhere is the address of instances that get no traffic.
const nowhere = "127.0.0.1:9"

// credential is what `rollcall credential` made.
type credential struct{ name, token, entry string }

func newCredential(t *testing.T, name string, args ...string) credential {
	t.Helper()
	token, entry := harness.NewCredential(t, name, args...)
	return credential{name, token, entry}
}

// withPassword pipes text to `rollcall credential --password`.
func withPassword(t *testing.T, name, text string, args ...string) credential {
	t.Helper()
	token, entry := harness.ParseCredential(t, harness.Run(t, harness.Command{Path: "/bin/sh", Args: append([]string{
		"-c", `exec "$@" < "$0"`, harness.WriteFile(t, "password", text), harness.Binary(t), "credential", name, "--password",
	}, args...)}))
	return credential{name, token, entry}
}

func configOf(all ...credential) string {
	text := harness.CredentialsHeader
	for _, c := range all {
		text += c.entry
	}
	return text
}

// header is nil for the zero credential, which stands for an anonymous caller.
func (c credential) header() http.Header {
	if c.token == "" {
		return nil
	}
	return http.Header{"Authorization": {"Bearer " + c.token}}
}

func (c credential) eureka(server *harness.Server) *harness.Eureka {
	client := server.Eureka()
	client.Header = c.header()
	return client
}

func (c credential) context(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	if c.token == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+c.token)
}

func expect(t *testing.T, what string, reply harness.Reply, want int) {
	t.Helper()
	if err := reply.HasStatus(want); err != nil {
		t.Errorf("%s: %v", what, err)
	}
}

// dial connects to xDS, in plain text if config is nil.
func dial(t *testing.T, server *harness.Server, config *tls.Config, options ...grpc.DialOption) *grpc.ClientConn {
	t.Helper()
	security := insecure.NewCredentials()
	if config != nil {
		security = credentials.NewTLS(config)
	}
	conn, err := grpc.NewClient(server.XDSAddr, append(options, grpc.WithTransportCredentials(security))...)
	harness.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// subscribe opens an ADS stream and waits for its first response. ended blocks until the stream ends.
func subscribe(ctx context.Context, conn *grpc.ClientConn) (ended func() error, err error) {
	return ask(ctx, conn, &discoveryv3.DiscoveryRequest{Node: &corev3.Node{Id: "test"}, TypeUrl: "type.googleapis.com/envoy.config.cluster.v3.Cluster"})
}

// ask is subscribe with a given first request.
func ask(ctx context.Context, conn *grpc.ClientConn, request *discoveryv3.DiscoveryRequest) (ended func() error, err error) {
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(ctx)
	if err != nil {
		return nil, err
	}
	// Recv reports why a Send failed.
	_ = stream.Send(request)
	_, err = stream.Recv()
	return func() error {
		for {
			if _, err := stream.Recv(); err != nil {
				return err
			}
		}
	}, err
}

// volume is a directory that changes as a Kubernetes Secret does: its files are links through ..data,
// which is swapped for a link to a new directory.
type volume struct {
	t     *testing.T
	dir   string
	files map[string]string
}

func newVolume(t *testing.T, files map[string]string) *volume {
	v := &volume{t, t.TempDir(), files}
	v.swap(nil)
	for name := range files {
		harness.Must(t, os.Symlink(filepath.Join("..data", name), v.path(name)))
	}
	return v
}

func (v *volume) path(name string) string { return filepath.Join(v.dir, name) }

func (v *volume) swap(changes map[string]string) {
	maps.Copy(v.files, changes)
	old, _ := filepath.EvalSymlinks(v.path("..data")) // empty at first
	next, err := os.MkdirTemp(v.dir, "..version")
	harness.Must(v.t, err)
	for name, text := range v.files {
		harness.Must(v.t, os.WriteFile(filepath.Join(next, name), []byte(text), 0o600))
	}
	harness.Must(v.t, os.Symlink(filepath.Base(next), v.path("..data_tmp")))
	harness.Must(v.t, os.Rename(v.path("..data_tmp"), v.path("..data")))
	harness.Must(v.t, os.RemoveAll(old))
}
