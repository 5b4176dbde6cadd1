package routing

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// renewal writes files, by name, into a directory.
type renewal func(t *testing.T, dir string, files map[string]string)

func byRenaming(t *testing.T, dir string, files map[string]string) {
	for name, text := range files {
		path := filepath.Join(dir, name)
		harness.Must(t, errors.Join(os.WriteFile(path+".new", []byte(text), 0o600), os.Rename(path+".new", path)))
	}
}

// bySwappingALink does as Kubernetes does with a mounted secret.
func bySwappingALink(t *testing.T, dir string, files map[string]string) {
	version, data := t.TempDir(), filepath.Join(dir, "..data")
	byRenaming(t, version, files)
	harness.Must(t, errors.Join(os.Symlink(version, data+".new"), os.Rename(data+".new", data)))
	for name := range files {
		if err := os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)); !errors.Is(err, os.ErrExist) {
			harness.Must(t, err)
		}
	}
}

// inPlace leaves alone the files that do not change: Envoy fails handshakes if the CA changes while a certificate
// is half written.
func inPlace(t *testing.T, dir string, files map[string]string) {
	for name, text := range files {
		path := filepath.Join(dir, name)
		if old, _ := os.ReadFile(path); string(old) != text {
			harness.Must(t, os.WriteFile(path, []byte(text), 0o600))
		}
	}
}

func TestGatewayReloadsRenamedCertificates(t *testing.T) {
	t.Parallel()
	t.Run("files over delta", func(t *testing.T) { testReload(t, byRenaming, harness.Delta) })
	t.Run("a link over state of the world", func(t *testing.T) { testReload(t, bySwappingALink, harness.SotW) })
}

// Envoy 1.36 does not watch for writes.
func TestGatewayReloadsOverwrittenCertificates(t *testing.T) { testReload(t, inPlace, harness.Delta) }

func testReload(t *testing.T, renew renewal, variant harness.Variant) {
	dir := t.TempDir()
	m := startMesh(t, fmt.Sprintf(
		"gateways: {edge: {expose: [{service: orders}], tls: {cert-file: %[1]s/cert, key-file: %[1]s/key, client-ca-file: %[1]s/ca}}}", dir))
	old, next := harness.NewAuthority(t, "old"), harness.NewAuthority(t, "next")
	oldPair, nextPair := old.Issue("127.0.0.1"), next.Issue("127.0.0.1")
	renew(t, dir, map[string]string{"cert": oldPair.Cert, "key": oldPair.Key, "ca": old.Cert})
	m.add("orders", "orders-1", nil)
	gateway := harness.StartEnvoy(t, harness.EnvoyOptions{File: "gateway.yaml", XDS: []string{m.XDSAddr}, Variant: variant})
	request := func(config *tls.Config) harness.Request {
		client := harness.NewClient(config)
		client.Transport.(*http.Transport).DisableKeepAlives = true
		return harness.Request{URL: "https://" + gateway.Addr + "/orders/", Client: client}
	}
	oldCaller, nextCaller := request(old.ClientConfig(oldPair)), request(next.ClientConfig(nextPair))
	harness.Must(t, oldCaller.Send().OK())
	harness.Must(t, nextCaller.Send().HasStatus(0))
	trustingBoth := old.ClientConfig(oldPair)
	trustingBoth.RootCAs.AppendCertsFromPEM([]byte(next.Cert))
	load := harness.StartLoad(t, request(trustingBoth))

	renew(t, dir, map[string]string{"cert": oldPair.Cert, "key": oldPair.Key, "ca": old.Cert + next.Cert})
	harness.Eventually(t, func() error { return request(old.ClientConfig(nextPair)).Send().OK() })
	// Halfway through a renewal, the certificate is not the key's.
	renew(t, dir, map[string]string{"cert": nextPair.Cert, "key": oldPair.Key, "ca": old.Cert + next.Cert})
	awaitStat(t, gateway, `^sds\.certificate.*\.key_rotation_failed$`)
	load.Next(8)
	renew(t, dir, map[string]string{"cert": nextPair.Cert, "key": nextPair.Key, "ca": old.Cert + next.Cert})
	harness.Eventually(t, func() error { return nextCaller.Send().OK() })
	load.Next(8)
	harness.Must(t, load.Stop().OK())

	renew(t, dir, map[string]string{"cert": nextPair.Cert, "key": nextPair.Key, "ca": next.Cert})
	harness.Eventually(t, func() error { return request(trustingBoth).Send().HasStatus(0) })
	harness.Must(t, nextCaller.Send().OK())
}
