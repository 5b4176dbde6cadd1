package etcd

import (
	"testing"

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
	expiredAt := func(at int64) registry.Record { return registry.Record{Expired: version(at)} }
	drained := stored{Record: registered(1, drainedAt(2))}
	lapsed := stored{Record: drained.Record, Lapsed: version(5)}
	sameLease := registered(7)
	sameLease.Registration.UpAt = 1
	undrained := stored{Record: registered(1, registry.Record{Override: registry.Override{Version: version(3)}}), Lapsed: version(5)}
	const gone = ""

	for name, c := range map[string]struct {
		held    stored
		ours    registry.Record
		hearing bool
		want    registry.Status
	}{
		"a new instance": {stored{}, registered(1), true, registry.Up},
		"a registration keeps another's override": {drained, registered(3), true, registry.OutOfService},
		"an expiry":                                 {drained, registered(1, expiredAt(5)), false, gone},
		"an expiry of an earlier registration":      {stored{Record: registered(4)}, registered(1, expiredAt(5)), false, registry.Up},
		"a lapse stands where nothing is heard":     {lapsed, registered(1), false, gone},
		"a lapse is withdrawn, override and all":    {lapsed, registered(1), true, registry.OutOfService},
		"and by a lease that registered since":      {lapsed, sameLease, true, registry.OutOfService},
		"without undoing what was done meanwhile":   {undrained, drained.Record, true, registry.Up},
		"a new lease has no override":               {lapsed, registered(7), true, registry.Up},
		"nor has one that followed our own expiry":  {lapsed, registered(4, expiredAt(3)), true, registry.Up},
		"a cancel is not withdrawn by a heartbeat":  {stored{Record: registered(1, registry.Record{Cancelled: version(2)})}, registered(1), true, gone},
		"an instance that this node has not loaded": {drained, registry.Record{Key: orders}, false, registry.OutOfService},
	} {
		t.Run(name, func(t *testing.T) {
			next := c.held.join(c.ours, c.hearing)
			got := registry.Status(gone)
			if record := next.effective(); record.Live() {
				got = record.Entry(registry.ByVIP).Status
			}
			if got != c.want || next.live() != (c.want != gone) {
				t.Errorf("status %q, live %v; want %q", got, next.live(), c.want)
			}
			if !next.join(c.ours, c.hearing).same(next) {
				t.Error("joining again changes it, so the node would write for ever")
			}
		})
	}
}

func TestAKeyOutlivesInvalidUTF8(t *testing.T) {
	key := registry.NewKey("a/b", "caf\xe9 %2F")
	record := registered(1)
	record.Key, record.Registration.Instance.Key = key, key
	keys := newLayout(DefaultPrefix)
	parsed, ok := keys.parseInstance([]byte(keys.instance(key)))
	decoded, err := decodeStored(parsed, []byte(encode(stored{Record: record})))
	if !ok || err != nil || decoded.Record.Key != key || decoded.Record.Registration.Instance.Key != key {
		t.Errorf("got %q, %v, %v", decoded.Record.Key, ok, err)
	}
}
