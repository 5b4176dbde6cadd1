package registry

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func serving(id string, vips ...string) *Instance {
	return &Instance{Key: NewKey("app", id), Status: Up, VIPAddress: strings.Join(vips, ",")}
}

func expectRoom(t *testing.T, err error, lacking string) {
	t.Helper()
	if lacking == "" && err != nil || lacking != "" && (!errors.Is(err, ErrFull) || !strings.Contains(err.Error(), lacking)) {
		t.Fatalf("got %v, want %q", err, lacking)
	}
}

func TestOneAddressCannotUseUpTheServicesOrTheInstances(t *testing.T) {
	greedy, other := Origin{Source: FromClient, Addr: "127.0.0.2"}, Origin{Source: FromClient, Addr: "127.0.0.3"}
	r := New(Options{MaxInstances: 300})
	register := func(from Origin, id string, vips ...string) error {
		return r.Register(t.Context(), serving(id, vips...), "", from)
	}
	for i := range MaxServices * 9 / 10 / 100 {
		var vips []string
		for j := range 100 {
			vips = append(vips, fmt.Sprint("s", i, "-", j))
		}
		expectRoom(t, register(greedy, fmt.Sprint(i), vips...), "")
	}
	expectRoom(t, register(greedy, "new", "fresh"), "20000 services")
	expectRoom(t, register(greedy, "0", "s0-0", "fresh"), "20000 services")
	expectRoom(t, register(other, "other", "theirs"), "")
	for i := r.Len(); i < 270; i++ {
		expectRoom(t, register(greedy, fmt.Sprint("more", i), "s0-0"), "")
	}
	expectRoom(t, register(greedy, "new", "s0-0"), "max-instances")
	expectRoom(t, register(greedy, "1", "s1-0"), "")
	expectRoom(t, register(other, "another", "theirs"), "")

	for _, entry := range r.Entries() {
		expectRoom(t, r.Cancel(t.Context(), entry.Key, other), "")
	}
	expectRoom(t, register(greedy, "new", "fresh"), "")
	if len(r.capacity.served) != 1 {
		t.Errorf("%d services are counted, want 1", len(r.capacity.served))
	}
}

func TestLargeInstancesCountUntilTheyHaveLeftTheDeltas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, from := New(Options{}), Origin{Source: FromClient, Addr: "127.0.0.2"}
		r.capacity = newCapacity(100, 6<<20)
		padding := map[string]string{"padding": strings.Repeat("x", 250<<10)}
		register := func(id string) error {
			large := serving(id)
			large.Metadata = MetadataOf(padding)
			return r.Register(t.Context(), large, "", from)
		}
		expectRoom(t, register("first"), "")
		expectRoom(t, register("first"), "")
		expectRoom(t, register("second"), "2 MiB for instances")
		expectRoom(t, r.Register(t.Context(), serving("small"), "", from), "")
		expectRoom(t, r.EditMetadata(t.Context(), NewKey("app", "small"), padding, from), "2 MiB for instances")
		expectRoom(t, r.Cancel(t.Context(), NewKey("app", "first"), from), "")
		expectRoom(t, register("second"), "2 MiB for instances")
		expectRoom(t, register("first"), "")
		expectRoom(t, r.Cancel(t.Context(), NewKey("app", "first"), from), "")
		time.Sleep(endedFor)
		expectRoom(t, register("second"), "")
	})
}

func TestAMillionInstancesInTenThousandServicesFitFromOneAddress(t *testing.T) {
	spring := serving("orders-7d9f8b6c5d-x2x7k:orders:8080", "orders")
	spring.HostName, spring.IPAddr = "orders-7d9f8b6c5d-x2x7k", "127.100.100.100"
	url := "http://" + spring.HostName + ":8080/"
	spring.HomePageURL, spring.StatusPageURL, spring.HealthCheckURL = url, url+"actuator/info", url+"actuator/health"
	spring.Metadata = MetadataOf(map[string]string{"management.port": "8080", "zone": "eu-west-1a", "version": "1.20.3"})
	c, from := newCapacity(DefaultMaxInstances, 10<<30), registrantAt("127.0.0.2")
	expectRoom(t, full(errors.Join(c.instances.Check(from, 1e6), c.services.Check(from, 1e4),
		c.bytes.Check(from, 1e6*bytesOf(spring, spring.Metadata, []string{"orders"})))), "")
}

func TestLapsedRecordsCountUntilTheyAreForgotten(t *testing.T) {
	r := New(Options{})
	r.capacity = newCapacity(100, 3<<20)
	adopt := func(id string) error {
		large := serving(id)
		large.Metadata = MetadataOf(map[string]string{"padding": strings.Repeat("x", 250<<10)})
		record := Record{Key: large.Key, Registration: Registration{Instance: large, Version: Version{Time: 1, Node: "other"}}}
		return r.Adopt(State{record, Liveness{Ago: 2 * time.Minute}}, Origin{Source: FromPeer})
	}
	for _, id := range []string{"a", "b", "c", "c"} {
		expectRoom(t, adopt(id), "")
	}
	expectRoom(t, adopt("d"), "1 MiB for instances")
	r.ended.remove(NewKey("app", "a"))
	expectRoom(t, adopt("d"), "")
}

func TestAnInstanceThatKeepsReturningLeavesNothingBehind(t *testing.T) {
	r, returning := New(Options{}), instance("app", "1")
	for range 100 {
		expectRoom(t, r.Register(t.Context(), returning, "", client), "")
		expectRoom(t, r.Cancel(t.Context(), returning.Key, client), "")
	}
	if kept := len(r.capacity.endings); kept != 1 {
		t.Errorf("%d endings are kept for one instance", kept)
	}
}
