package security_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestTheCredentialCommandRefusesWhatTheServerWould(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"cart":                        `"role" not set`,
		"cart --role admin":           "must be read, register, peer or operate",
		"a:b --role read":             "name: must be",
		"ops --role read --names a":   "names limit only the register role",
		"ops --role read --password ": "a password must be 1 to 72 bytes long",
	} {
		result := harness.Rollcall(t, strings.Fields("credential "+args)...)
		if result.Code == 0 || result.Stdout != "" || !strings.Contains(result.Stderr, want) || strings.Contains(result.Stderr, "rollcall_") {
			t.Errorf("%s: got %+v, want %q", args, result, want)
		}
	}
}

func TestSecretsWorkAndAreNeverShown(t *testing.T) {
	t.Parallel()
	const password, mistyped, pasted = "c0rrect h@rse", "c0rrect h@rze", "pasted-in-plain"
	cart := withPassword(t, "cart", "\uFEFF"+password+"\r\n", "--role", "read,register")
	ops := newCredential(t, "ops", "--role", "operate")
	config := configOf(cart, ops)
	server := harness.NewServer(t, "--log-level", "debug").WriteConfig(config).Start()

	var shown strings.Builder
	for _, c := range []struct {
		user, secret string
		want         int
	}{
		{"cart", mistyped, http.StatusUnauthorized},
		{"cart", password, http.StatusNoContent},
		{"cart", mistyped, http.StatusUnauthorized},
		{"cart", ops.token, http.StatusUnauthorized},
		{"ops", ops.token, http.StatusForbidden},
		{ops.token, "ops", http.StatusUnauthorized},
	} {
		reply := harness.NewEureka(t, harness.WithUser(server.EurekaURL(), c.user, c.secret)).Post(harness.Instance{App: "cart", Addr: nowhere})
		expect(t, c.user+":"+c.secret, reply, c.want)
		fmt.Fprint(&shown, reply)
	}
	for _, path := range []string{"/eureka/apps", "/eureka/status", "/api/v1/anonymous"} {
		reply := harness.Request{URL: server.URL + path, Header: ops.header()}.Send()
		expect(t, path, reply, http.StatusOK)
		fmt.Fprint(&shown, reply)
	}
	_, err := subscribe(credential{token: mistyped}.context(t), dial(t, server, nil))
	fmt.Fprint(&shown, err)

	for field, entry := range map[string]string{"hashes.0": "hashes: [%s]", "password": "password: %s"} {
		server.WriteConfig(config + "    - {name: careless, roles: [read], " + fmt.Sprintf(entry, pasted) + "}\n")
		server.WaitLog("access.credentials.2." + field)
		fmt.Fprint(&shown, harness.Rollcall(t, "check", "--config", server.ConfigPath))
	}
	server.WaitLog("refused a caller")
	shown.WriteString(server.Log())

	encoded := base64.RawStdEncoding.EncodeToString([]byte("cart:" + password))
	for _, secret := range []string{password, mistyped, pasted, ops.token, encoded} {
		if strings.Contains(shown.String()+config, secret) {
			t.Errorf("%q is shown in: %s", secret, &shown)
		}
	}
	for _, line := range strings.Split(config, "\n") {
		if _, hash, found := strings.Cut(line, "        - "); found && strings.Contains(shown.String(), hash) {
			t.Errorf("the hash %s is shown in: %s", hash, &shown)
		}
	}
}

func TestRevokingACredentialEndsItsStreams(t *testing.T) {
	t.Parallel()
	kept, revoked := newCredential(t, "kept", "--role", "read"), newCredential(t, "revoked", "--role", "read")
	added := newCredential(t, "added", "--role", "read")
	secret := newVolume(t, map[string]string{"rollcall.yaml": configOf(kept, revoked)})
	server := harness.StartServer(t, "--config", secret.path("rollcall.yaml"))
	conn := dial(t, server, nil)

	adsEnded, err := subscribe(revoked.context(t), conn)
	harness.Must(t, err)
	reflect := func(caller credential) func() error {
		stream, err := reflectionv1.NewServerReflectionClient(conn).ServerReflectionInfo(caller.context(t))
		harness.Must(t, err)
		list := func() error {
			_ = stream.Send(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}})
			_, err := stream.Recv() // reports why a Send failed
			return err
		}
		harness.Must(t, list())
		return list
	}
	keptList, revokedList := reflect(kept), reflect(revoked)
	isRevoked := func(err error) error {
		if status.Code(err) != codes.Unauthenticated {
			return fmt.Errorf("the stream's status is %s", status.Code(err))
		}
		return nil
	}

	secret.swap(map[string]string{"rollcall.yaml": configOf(kept, added)})
	harness.Must(t, isRevoked(adsEnded()))
	harness.Eventually(t, func() error { return isRevoked(revokedList()) })
	harness.Must(t, keptList())
	expect(t, "the revoked token", revoked.eureka(server).Do("GET", "apps", ""), http.StatusUnauthorized)
	expect(t, "the added token", added.eureka(server).Do("GET", "apps", ""), http.StatusOK)

	secret.swap(map[string]string{"rollcall.yaml": "access: {credentials: ["})
	server.WaitLog("not valid YAML")
	harness.Must(t, keptList())
	expect(t, "no token, with a broken file", server.Get("/eureka/apps"), http.StatusUnauthorized)

	secret.swap(map[string]string{"rollcall.yaml": "{}"})
	harness.Eventually(t, func() error { return isRevoked(keptList()) })
	server.WaitLog("every caller is refused")
	expect(t, "no token, with no credentials left", server.Get("/eureka/apps"), http.StatusUnauthorized)
}
