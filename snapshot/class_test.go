package snapshot_test

import (
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/bootstrap"
)

func classOf(t *testing.T, node string) (snapshot.Class, error) {
	t.Helper()
	parsed, err := bootstrap.Node([]byte("node: " + node))
	if err != nil {
		t.Fatal(err)
	}
	return snapshot.ClassOf(parsed)
}

func TestNodesThatMeanTheSameShareAClass(t *testing.T) {
	for a, b := range map[string]string{
		"{id: a, metadata: {rollcall.role: sidecar}}": "{id: b, metadata: {other: x, rollcall.role: Sidecar, rollcall.port: 15001}}",
		"{metadata: {rollcall.port: 81}}":             "{metadata: {rollcall.port: ' 81'}}",
		"{metadata: {rollcall.services: [b, A]}}":     "{metadata: {rollcall.services: 'a, b,a'}}",
		"{cluster: Edge, locality: {zone: EU}}":       "{cluster: edge, locality: {zone: eu}}",
		"{user_agent_name: gRPC Java, cluster: one}":  "{client_features: [envoy.lb.does_not_support_overprovisioning]}",
	} {
		first, err := classOf(t, a)
		if second, _ := classOf(t, b); err != nil || first != second {
			t.Errorf("%s is %+v, %v\n%s is %+v", a, first, err, b, second)
		}
	}
}

func TestBadNodeMetadataNamesItsKey(t *testing.T) {
	for key, value := range map[string]string{
		"rollcall.role":      "ingress",
		"rollcall.port":      "65536",
		"rollcall.address":   "localhost",
		"rollcall.services":  "[a, '*']",
		"rollcall.views":     "{}",
		"rollcall.discovery": "rest",
		"rollcall.servces":   "a",
	} {
		if _, err := classOf(t, "{metadata: {"+key+": "+value+"}}"); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s: %s: error is %v", key, value, err)
		}
	}
}

func TestClusterNames(t *testing.T) {
	for text, valid := range map[string]bool{
		"orders": true, "orders+grpc": true, "a.b/canary": true, "orders/canary+grpc": true,
		"": false, "*": false, "Orders": false, "orders/": false, "+grpc": false, snapshot.XDSCluster: false,
	} {
		if name, ok := snapshot.ParseClusterName(text); ok != valid || (ok && name.String() != text) {
			t.Errorf("%q: got %+v, %v", text, name, ok)
		}
	}
	for target, valid := range map[string]bool{"orders": true, "ORDERS:9090": true, "orders:": false, "orders:x": false, "orders/a": false} {
		if name, ok := snapshot.TargetService(target); ok != valid || (ok && name != "orders") {
			t.Errorf("%q: got %q, %v", target, name, ok)
		}
	}
}
