package snapshot_test

import (
	"strings"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// Two spellings of one cluster would be two resources with one name inside.
func FuzzAClusterHasOneName(f *testing.F) {
	for _, text := range []string{"orders", "orders/canary+grpc", "orders/+grpc", "Orders", "a.b/c/d+grpc+grpc"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if name, ok := snapshot.ParseClusterName(text); ok && (name.String() != text || !snapshot.IsServiceName(name.Service)) {
			t.Fatalf("it reads as %#v", name)
		}
	})
}

func FuzzATargetNamesTheServiceThatItStartsWith(f *testing.F) {
	for _, target := range []string{"orders", "Orders:8080", "orders:", "orders:1:2", "orders/canary"} {
		f.Add(target)
	}
	f.Fuzz(func(t *testing.T, target string) {
		service, ok := snapshot.TargetService(target)
		cluster, isCluster := snapshot.ParseClusterName(service)
		if ok && (!isCluster || cluster != snapshot.ClusterName{Service: service} || !strings.HasPrefix(strings.ToLower(target)+":", service+":")) {
			t.Fatalf("it names %q", service)
		}
	})
}

func FuzzAStatisticReadsBack(f *testing.F) {
	for _, full := range []string{
		"rollcall.attempt.of.|orders|127.0.0.7:8080|200|||", "rollcall.call.of.21000|a.of.b+grpc|[::1]:1|0|UF,URX|14|v|1|",
		"rollcall.call.of.-|-|-|99999|-|-1|", "rollcall.refusal.of.denied|-|RL|spiffe://t/app/cart|", "cluster.of.x",
	} {
		f.Add(full)
	}
	f.Fuzz(func(t *testing.T, full string) {
		name, fields, ok := snapshot.ParseStat(full)
		if !ok {
			return
		}
		if joined := snapshot.StatScope + "." + name + ".of." + fields; joined != full {
			t.Fatalf("its parts make %q", joined)
		}
		outcome := snapshot.ParseOutcome(fields)
		if again := snapshot.ParseOutcome(outcome.Fields()); again != outcome {
			t.Fatalf("%+v reads back as %+v", outcome, again)
		}
	})
}

// Proxies with equal classes share resources, so a class must not depend on the order of a map or on letter case.
func FuzzANodeHasOneClass(f *testing.F) {
	f.Add(`{"rollcall.role":"Gateway","rollcall.address":"[::1]","rollcall.port":8080,"envoy.admin-port":"9901"}`)
	f.Add(`{"rollcall.services":["b"," A,b"],"rollcall.views":"none","rollcall.discovery":"delta-grpc","other":{}}`)
	f.Fuzz(func(t *testing.T, metadata string) {
		node := &corev3.Node{Metadata: &structpb.Struct{}}
		if protojson.Unmarshal([]byte(metadata), node.Metadata) != nil {
			return
		}
		class, err := snapshot.ClassOf(node)
		if err == nil && (!class.Listen.IsValid() || class.Listen.Port() == 0) {
			t.Fatalf("it listens on %v", class.Listen)
		}
		for key, value := range node.Metadata.Fields {
			if text := value.GetStringValue(); text != "" && strings.HasPrefix(key, "rollcall.") {
				node.Metadata.Fields[key] = structpb.NewStringValue(" " + strings.ToLower(text))
			}
		}
		if again, againErr := snapshot.ClassOf(node); again != class || (err == nil) != (againErr == nil) {
			t.Fatalf("got %+v, %v, and then %+v, %v", class, err, again, againErr)
		}
	})
}
