package agent

import (
	"os"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestCredentials(t *testing.T) {
	t.Parallel()
	token, entry := harness.NewCredential(t, "orders", "--role", "register")
	authority := harness.NewAuthority(t, "test")
	serverPair, clientPair := authority.Issue("127.0.0.1"), authority.Issue("orders.test")
	ca := harness.WriteFile(t, "ca.pem", authority.Cert)

	server := harness.NewServer(t, "--tls-client-ca", ca,
		"--tls-cert", harness.WriteFile(t, "cert.pem", serverPair.Cert), "--tls-key", harness.WriteFile(t, "key.pem", serverPair.Key))
	server.URL, server.Client = "https://"+server.EurekaAddr, harness.NewClient(authority.ClientConfig())
	server.WriteConfig(harness.CredentialsHeader + entry + `    - {name: machine, certificates: [orders.test], roles: [register], names: [orders]}
  anonymous: {roles: [read]}
`).Start()

	register := func(t *testing.T, url string, env []string, args ...string) (*harness.Process, string) {
		addr := harness.StartBackend(t, "backend").Addr
		command := agentFor(t, url, addr, append(args, "--ca", ca)...)
		command.Env = env
		agent := harness.Start(t, command)
		waitStatus(t, server, addr, "UP")
		t.Cleanup(func() {
			if strings.Contains(agent.Log(), token) {
				t.Error("the token is in the log")
			}
		})
		return agent, addr
	}
	t.Run("in the URL", func(t *testing.T) { register(t, "https://orders:"+token+"@"+server.EurekaAddr, nil) })
	t.Run("in a variable", func(t *testing.T) { register(t, server.URL, []string{"ROLLCALL_TOKEN=" + token}) })
	t.Run("a certificate", func(t *testing.T) {
		register(t, server.URL, nil,
			"--cert", harness.WriteFile(t, "cert.pem", clientPair.Cert), "--key", harness.WriteFile(t, "key.pem", clientPair.Key))
	})
	t.Run("a file that changes", func(t *testing.T) {
		file := harness.WriteFile(t, "token", "\uFEFF"+token+"\r\n")
		agent, addr := register(t, server.URL, nil, "--token-file", file)
		harness.Must(t, os.WriteFile(file, []byte("revoked"), 0o600))
		agent.WaitLog("refuses")
		harness.Must(t, os.WriteFile(file, []byte(token), 0o600))
		expectCode(t, agent.Stop(), 0)
		harness.Must(t, server.Eureka().HasStatus(addr, harness.Absent))
	})
	t.Run("none", func(t *testing.T) {
		backend := harness.NewBackend(t, "backend")
		result := harness.Run(t, running(agentFor(t, server.URL, backend.Addr, "--ca", ca), backend.Command()))
		if result.Code != 1 || !strings.Contains(result.Stderr, "refused") || !strings.Contains(result.Stderr, "401") {
			t.Errorf("got %+v, want the server's refusal", result)
		}
		harness.Must(t, stopped(backend)())
	})
}
