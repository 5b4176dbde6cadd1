package reliability_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestThePeersAuthorityAndPasswordRotateWithNoRestart(t *testing.T) {
	t.Parallel()
	replace := func(path, text string) { harness.Must(t, os.Rename(harness.WriteFile(t, "new", text), path)) }
	ca, password := harness.WriteFile(t, "ca.pem", ""), harness.WriteFile(t, "password", "")
	cert, key := harness.WriteFile(t, "cert.pem", ""), harness.WriteFile(t, "key.pem", "")
	far := harness.NewServer(t, "--tls-cert", cert, "--tls-key", key, "--warm-up=0")
	far.URL = "https://" + far.EurekaAddr
	far.Args = append(far.Args, "--peer", far.URL, "--peer-wait=100ms")
	// Only near calls far, so whatever reaches far has used near's files.
	near := harness.NewServer(t, "--peer", "https://peer@"+far.EurekaAddr, "--peer-ca", ca, "--peer-password-file", password, "--warm-up=0")
	replicates := func() {
		t.Helper()
		lease := near.Eureka().Register(harness.Instance{App: "orders", Addr: harness.FreeAddr(t)})
		harness.Eventually(t, func() error { return far.Eureka().HasStatus(lease.ID, "UP") })
	}

	for _, secret := range []string{"first", "second"} {
		authority := harness.NewAuthority(t, secret)
		pair := authority.Issue("127.0.0.1")
		far.Kill()
		replace(cert, pair.Cert)
		replace(key, pair.Key)
		far.Client = harness.NewClient(authority.ClientConfig())
		far.WriteConfig(fmt.Sprintf("access: {anonymous: {roles: [read]}, credentials: [{name: peer, roles: [peer], hashes: ['sha256:%x']}]}",
			sha256.Sum256([]byte(secret)))).Start()
		replace(ca, authority.Cert)
		replace(password, secret+"\n")
		if !near.Running() {
			near.Start()
		}
		replicates()
	}

	replace(ca, "not a certificate")
	replace(password, "")
	near.WaitLog("the last good ones stay in use")
	far.Restart()
	replicates()
}
