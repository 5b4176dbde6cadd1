package bootstrap_test

import (
	"flag"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/rollcall-mesh/rollcall/snapshot/bootstrap"
)

var update = flag.Bool("update", false, "rewrite the files in envoy-configs")

func TestShippedFilesAreWhatTheCommandPrints(t *testing.T) {
	for name, options := range map[string]bootstrap.Options{
		"sidecar.yaml":  {},
		"gateway.yaml":  {Role: "gateway", Name: "edge"},
		"eds-only.yaml": {Role: "eds-only", Services: []string{"orders"}},
		"grpc.json":     {Role: "proxyless"},
	} {
		want, err := bootstrap.Render(options)
		if err != nil {
			t.Fatal(err)
		}
		path := filepath.Join("..", "..", "envoy-configs", name)
		if *update {
			if err := os.WriteFile(path, want, 0o644); err != nil {
				t.Fatal(err)
			}
		}
		got, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(string(want), string(got)); diff != "" {
			t.Errorf("%s is out of date; run this test with -update:\n%s", name, diff)
		}
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const text = "a\"\n} # admin: {{.}} *x"
	for _, role := range []string{"sidecar", "proxyless"} {
		out, err := bootstrap.Render(bootstrap.Options{Role: role, ID: text, Name: text, Zone: text, CAFile: text})
		if err != nil {
			t.Fatal(err)
		}
		var file struct {
			Node struct {
				ID, Cluster string
				Locality    struct{ Zone string }
			}
		}
		if err := yaml.Unmarshal(out, &file); err != nil {
			t.Fatal(err)
		}
		if node := file.Node; node.ID != text || node.Cluster != text || node.Locality.Zone != text {
			t.Errorf("%s: node is %+v", role, node)
		}
	}
}

func TestOptionsThatCannotWorkAreRefused(t *testing.T) {
	for want, options := range map[string]bootstrap.Options{
		"is not one of":        {Role: "ingress"},
		"is not host:port":     {Servers: []string{"http://127.0.0.1:18000"}},
		"and its key's":        {CAFile: "ca", CertFile: "cert"},
		"needs TLS":            {CertFile: "cert", KeyFile: "key"},
		"name of the variable": {TokenEnv: "s3cret-token"},
		"no place for a token": {Role: "proxyless", TokenEnv: "TOKEN"},
		"no listener":          {Role: "proxyless", AdminPort: 1},
		"needs a port":         {Listen: netip.MustParseAddrPort("127.0.0.1:0")},
		"exactly one service":  {Role: "eds-only"},
		"only a sidecar":       {Role: "gateway", Services: []string{"orders"}},
		"either lists":         {OnDemand: true, Services: []string{"orders"}},
		"needs delta":          {OnDemand: true, StateOfTheWorld: true},
		"is not a name":        {Services: []string{"a b"}},
	} {
		if _, err := bootstrap.Render(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: error is %v, want %q", options, err, want)
		}
	}
}
