package xds

import (
	"slices"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

func FuzzTheReaderAgreesWithProtobuf(f *testing.F) {
	encode := func(m *discoveryv3.DiscoveryRequest) []byte {
		data, err := proto.Marshal(m)
		if err != nil {
			f.Fatal(err)
		}
		return data
	}
	node := &corev3.Node{Id: "n", Extensions: []*corev3.Extension{{Name: "router"}}}
	first := encode(&discoveryv3.DiscoveryRequest{Node: node, ResourceNames: []string{"a", "b"}, ResponseNonce: "1"})
	second := encode(&discoveryv3.DiscoveryRequest{VersionInfo: "v", ResourceNames: []string{"a", "b"}, ResponseNonce: "2"})
	f.Add(first, second)
	f.Add(first, slices.Concat(second, first)) // names on both sides of other fields
	f.Add(first, []byte{})
	f.Add(first, first[:len(first)-1])
	f.Fuzz(func(t *testing.T, first, second []byte) {
		r := &reader{stream: &stream{only: snapshot.Endpoints}}
		var names []string
		for _, data := range [][]byte{first, second} {
			var want discoveryv3.DiscoveryRequest
			wantErr, err := proto.Unmarshal(data, &want), r.decodeStateOfTheWorld(data)
			if wantErr != nil || want.TypeUrl != "" {
				return // The reader need not notice faults in what it skips, nor read another type's names.
			}
			if err != nil || len(r.last.node.GetExtensions()) > 0 {
				t.Fatalf("got %+v, %v; want %v less the node's extensions", r.last, err, &want)
			}
			if !r.last.sameNames {
				names = r.last.names
			}
			if !slices.Equal(names, want.ResourceNames) || r.last.nonce != want.ResponseNonce || r.last.node.GetId() != want.Node.GetId() {
				t.Fatalf("got %+v with names %q, want %v", r.last, names, &want)
			}
		}
	})
}
