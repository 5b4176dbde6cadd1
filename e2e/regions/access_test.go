package regions

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestARegionIsReadOverTLSWithAPasswordThatCanChange(t *testing.T) {
	t.Parallel()
	authority := harness.NewAuthority(t, "us")
	pair := authority.Issue("127.0.0.1")
	token, entry := harness.NewCredential(t, "eu", "--role", "read")
	us := harness.NewServer(t, "--tls-cert", harness.WriteFile(t, "cert.pem", pair.Cert), "--tls-key", harness.WriteFile(t, "key.pem", pair.Key))
	us.URL, us.Client = "https://"+us.EurekaAddr, harness.NewClient(authority.ClientConfig())
	us.WriteConfig(harness.CredentialsHeader + entry).Start()

	password := harness.WriteFile(t, "password", "outdated")
	eu := harness.NewServer(t, "--region", "eu").WriteConfig(fmt.Sprintf("regions: {us: {url: %q, ca: %q, password-file: %q, trust: true}}",
		"https://eu@"+us.EurekaAddr, harness.WriteFile(t, "ca.pem", authority.Cert), password)).Start()
	awaitStatus(t, eu, "us: not copied since this node started", "status 401", "identity problem")
	harness.Must(t, harness.Contains(eu.Get("/metrics").Body, `rollcall_regions{state="stale"} 1`))

	harness.Must(t, os.WriteFile(password, []byte(token+"\r\n"), 0o600))
	harness.Eventually(t, func() error {
		status := harness.Succeed(t, "status", "--server", eu.URL)
		if strings.Contains(status, "problem") {
			return fmt.Errorf("the status is:\n%s", status)
		}
		return harness.Contains(status, "remote region us: 0 instances, synced")
	})
	if shown := eu.Log() + eu.Get("/api/v1/regions").Body; strings.Contains(shown, token) || strings.Contains(shown, "outdated") {
		t.Errorf("a password shows in:\n%s", shown)
	}
}
