package etcd

import (
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

var orders = registry.NewKey("orders", "1")

func version(at int64) registry.Version { return registry.Version{Time: at, Node: "a"} }

func registered(at int64, changes ...registry.Record) registry.Record {
	record := registry.Record{Key: orders, Registration: registry.Registration{
		Version: version(at), Instance: &registry.Instance{Key: orders, Status: registry.Up},
	}}
	for _, change := range changes {
		record = registry.Merge(record, change)
	}
	return record
}

func drainedAt(at int64) registry.Record {
	return registry.Record{Override: registry.Override{Version: version(at), Status: registry.OutOfService}}
}

func TestJoin(t *testing.T) {
	now := time.Now()
	live := func(record registry.Record) registry.State { return registry.State{Record: record} }
	unheard := func(record registry.Record) registry.State {
		return registry.State{Record: record, Liveness: registry.Liveness{Ago: registry.DefaultLeaseDuration, Lapsed: true}}
	}
	drained := stored{Record: registered(1, drainedAt(2))}
	lapsed := stored{Record: drained.Record, Lapsed: now.Add(-time.Hour)}
	cancel := registry.Record{Cancelled: version(3)}

	for name, c := range map[string]struct {
		held     stored
		ours     registry.State
		hearing  bool
		live     bool
		override registry.Status
	}{
		"a new instance": {stored{}, live(registered(1)), true, true, ""},
		"a registration keeps another's override":     {drained, live(registered(3)), true, true, registry.OutOfService},
		"a lapse keeps it too":                        {drained, unheard(registered(1)), false, false, registry.OutOfService},
		"a lapse of an earlier registration":          {stored{Record: registered(4)}, unheard(registered(1)), false, true, ""},
		"a note stands where nothing is heard":        {lapsed, live(registered(1)), false, false, registry.OutOfService},
		"a node that hears the instance removes it":   {lapsed, live(registered(1)), true, true, registry.OutOfService},
		"and so does a new registration":              {lapsed, live(registered(7)), false, true, registry.OutOfService},
		"a cancel ends the override of a lapsed one":  {lapsed, unheard(registered(1, cancel)), false, false, ""},
		"a heartbeat does not undo a cancel":          {stored{Record: registered(1, cancel)}, live(registered(1)), true, false, ""},
		"an instance that this node has never loaded": {drained, unheard(registry.Record{Key: orders}), false, true, registry.OutOfService},
	} {
		t.Run(name, func(t *testing.T) {
			next, err := decodeStored(orders, []byte(c.held.join(c.ours, c.hearing, now).encode()))
			if err != nil || next.live() != c.live || next.Record.Override.Status != c.override {
				t.Errorf("live %v, override %q, %v; want %v and %q", next.live(), next.Record.Override.Status, err, c.live, c.override)
			}
			if !next.join(c.ours, c.hearing, now.Add(time.Second)).same(next) {
				t.Error("joining again changes it, so the node would write for ever")
			}
		})
	}
	if later := lapsed.join(unheard(registered(1)), false, now); !later.Lapsed.Equal(now) {
		t.Errorf("a later heartbeat left the note at %v", later.Lapsed)
	}
}

func TestAKeyOutlivesInvalidUTF8(t *testing.T) {
	key := registry.NewKey("a/b", "caf\xe9 %2F")
	record := registered(1)
	record.Key, record.Registration.Instance.Key = key, key
	keys := newLayout(DefaultPrefix)
	parsed, ok := keys.parseInstance([]byte(keys.instance(key)))
	decoded, err := decodeStored(parsed, []byte(stored{Record: record}.encode()))
	if !ok || err != nil || decoded.Record.Key != key || decoded.Record.Registration.Instance.Key != key {
		t.Errorf("got %q, %v, %v", decoded.Record.Key, ok, err)
	}
}
