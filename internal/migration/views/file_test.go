package views

import (
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/migration/projection"
	"github.com/rollcall-mesh/rollcall/registry"
)

// The sample uses every field that the first release stored. Every later release must read it.
func TestTheStoredSampleLoadsWhole(t *testing.T) {
	caller := netip.MustParseAddr("127.0.0.2")
	want := NodeState{Node: "rollcall-1", Views: []ViewState{{
		Name: "canary", Configured: true, Sidecars: []netip.Addr{caller},
		Callers: []cluster.Caller{{Address: caller, UserAgent: "Java", Ago: time.Second}},
		Ports: []PortState{{
			Service: "orders", Port: 15101, State: Closing, Reason: "callers may have it", Open: true,
			Sidecars: cluster.Acks{Accepted: 3, Pending: 2, Rejecting: 1, Rejection: "in use"},
			Use: &Use{
				Identity: projection.Identity{App: "ORDERS", VIPs: []string{"Orders"}, Metadata: registry.MetadataOf(map[string]string{"zone": "a"})},
				Linger:   5 * time.Minute, NamedAgo: 2 * time.Second, HeldAgo: 3 * time.Second,
			},
		}},
	}}}
	if got, err := loadState("testdata/format-1"); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("loaded %+v, %v", got, err)
	}
}

func TestASavedFileNamesItsFormat(t *testing.T) {
	dir := t.TempDir()
	if err := saveState(dir, NodeState{Node: "a", Views: []ViewState{}}); err != nil {
		t.Fatal(err)
	}
	if text, err := os.ReadFile(filepath.Join(dir, stateFile)); string(text) != `{"format":1,"node":"a","views":[]}`+"\n" {
		t.Errorf("saved %s, %v", text, err)
	}
}
