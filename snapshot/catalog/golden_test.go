package catalog_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

func TestGoldens(t *testing.T) {
	const canary = "services: {orders: {subsets: {canary: {version: v2}}, routes: [{headers: {X-Canary: 'yes'}, to: canary}]}}"
	const edge = "gateways: {edge: {tls: {cert-file: /etc/edge/cert.pem, key-file: /etc/edge/key.pem}, expose: [{service: orders}]}}"
	for name, test := range map[string]struct {
		policy, node string
		refs         []snapshot.Ref
	}{
		"sidecar":   {"defaults: {timeouts: {unacknowledged: 20s}}", sidecarNode, []snapshot.Ref{cds("orders"), eds("orders"), lds("sidecar"), rds("sidecar")}},
		"proxyless": {canary, "{user_agent_name: gRPC Go, locality: {zone: b}}", []snapshot.Ref{lds("Orders:90"), rds("orders"), cds("orders/canary"), eds("orders/canary")}},
		"view":      {"", sidecarNode, []snapshot.Ref{lds("view/15101"), rds("view/15101")}},
		"view-tcp":  {"services: {orders: {protocol: tcp}}", sidecarNode, []snapshot.Ref{lds("view/15101")}},
		"gateway": {edge, "{cluster: edge, metadata: {rollcall.role: gateway}}", []snapshot.Ref{
			lds("gateway"), rds("gateway/tls"), {Type: snapshot.Secrets, Name: "certificate/1ac0eaec74241598"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, test.policy)
			secure := instance("orders", "b", "2001:db8::2", "zone=b", "version=v2", "weight=3", "gRPC_port=90")
			secure.HostName, secure.SecurePort = "b.example.com", registry.Port{Number: 443, Enabled: true}
			f.register(instance("orders", "a", "192.0.2.1", "zone=a", "password=private"), secure)
			f.SetViewPorts([]snapshot.ViewPort{{View: "early", Service: "orders", Port: 15101}})
			p := f.open(test.node)
			var resources []*snapshot.Resource
			for _, ref := range test.refs {
				resources = append(resources, p.Get(ref))
			}
			var got strings.Builder
			must(t, snapshot.WriteYAML(&got, resources))

			path := filepath.Join("testdata", name+".yaml")
			if *update {
				must(t, os.WriteFile(path, []byte(got.String()), 0o644))
			}
			want, err := os.ReadFile(path)
			must(t, err)
			if diff := cmp.Diff(string(want), got.String()); diff != "" {
				t.Errorf("if this is meant, run the test with -update:\n%s", diff)
			}
		})
	}
}
