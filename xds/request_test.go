package xds

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	rpcstatus "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

var nodeWithExtensions = &corev3.Node{Id: "n", Extensions: []*corev3.Extension{{Name: "router"}}}

func encode(tb testing.TB, m proto.Message) []byte {
	data, err := proto.Marshal(m)
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

// commonFields is what the requests of both variants have.
type commonFields interface {
	proto.Message
	GetNode() *corev3.Node
	GetTypeUrl() string
	GetResponseNonce() string
	GetErrorDetail() *rpcstatus.Status
}

// decodeBothWays compares the common fields. It reports whether the others can be compared.
func decodeBothWays(t *testing.T, r *reader, data []byte, want commonFields) bool {
	r.last = request{}
	wantErr, err := proto.Unmarshal(data, want), r.decode(data)
	if wantErr != nil {
		return false // The reader need not notice faults in what it skips.
	}
	got := r.last
	url := *cmp.Or(got.unserved, new(got.typ.URL()))
	nonce, _ := strconv.ParseUint(want.GetResponseNonce(), nonceBase, 64)
	if err != nil || len(got.node.GetExtensions()) > 0 || got.node.GetId() != want.GetNode().GetId() ||
		url != cmp.Or(want.GetTypeUrl(), snapshot.Endpoints.URL()) || got.nonce != nonce ||
		(got.failure == nil) != (want.GetErrorDetail() == nil) || *cmp.Or(got.failure, new(string)) != want.GetErrorDetail().GetMessage() {
		t.Fatalf("got %+v, %v; want %v less the node's extensions", got, err, want)
	}
	return got.unserved == nil
}

func FuzzTheReaderAgreesWithProtobuf(f *testing.F) {
	names, url := []string{"a", "b"}, snapshot.Endpoints.URL()
	first := encode(f, &discoveryv3.DiscoveryRequest{Node: nodeWithExtensions, ResourceNames: names, ResponseNonce: "1"})
	second := encode(f, &discoveryv3.DiscoveryRequest{
		VersionInfo: "v", ResourceNames: names, TypeUrl: url, ResponseNonce: "2", ErrorDetail: &rpcstatus.Status{Message: "no"},
	})
	f.Add(first, second)
	f.Add(first, slices.Concat(second, first)) // names on both sides of other fields
	f.Add(first, []byte{})
	f.Add(first, first[:len(first)-1])
	f.Fuzz(func(t *testing.T, first, second []byte) {
		r := &reader{stream: &stream{variant: StateOfTheWorld, only: snapshot.Endpoints}}
		var names []string
		for _, data := range [][]byte{first, second} {
			var want discoveryv3.DiscoveryRequest
			if !decodeBothWays(t, r, data, &want) {
				return
			}
			if !r.last.sameNames {
				names = r.last.names
			}
			if !slices.Equal(names, want.ResourceNames) || r.last.resumed != (want.VersionInfo != "") {
				t.Fatalf("got %+v with names %q, want %v", r.last, names, &want)
			}
		}
	})
}

func FuzzTheDeltaReaderAgreesWithProtobuf(f *testing.F) {
	whole := encode(f, &discoveryv3.DeltaDiscoveryRequest{
		Node: nodeWithExtensions, TypeUrl: snapshot.Endpoints.URL(), ResponseNonce: "1", ErrorDetail: &rpcstatus.Status{},
		ResourceNamesSubscribe: []string{"a", "b"}, ResourceNamesUnsubscribe: []string{"c"},
		InitialResourceVersions: map[string]string{"a": "1", "": ""},
	})
	f.Add(whole)
	f.Add(slices.Concat(whole, whole))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := &reader{stream: &stream{variant: Delta, only: snapshot.Endpoints}}
		var want discoveryv3.DeltaDiscoveryRequest
		if !decodeBothWays(t, r, data, &want) {
			return
		}
		if got := r.last; !slices.Equal(got.names, want.ResourceNamesSubscribe) || !slices.Equal(got.unsubscribe, want.ResourceNamesUnsubscribe) ||
			!maps.Equal(got.versions, want.InitialResourceVersions) || got.resumed != (len(got.versions) > 0) {
			t.Fatalf("got %+v, want %v", got, &want)
		}
	})
}

// Names are put into resources, which could not be marshalled with such a one.
func TestANameMustBeUTF8(t *testing.T) {
	for _, variant := range []Variant{StateOfTheWorld, Delta} {
		r := &reader{stream: &stream{variant: variant, only: snapshot.Endpoints}}
		if err := r.decode(appendField(nil, sotwFields.names, "a\xff")); err == nil {
			t.Errorf("%s: got %+v, want an error", variant, r.last)
		}
	}
}
