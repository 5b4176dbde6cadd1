package etcd

import (
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

func FuzzAnInstanceHasOneKeyInEtcd(f *testing.F) {
	f.Add("CART", "a/b%2F:80")
	f.Add("A%41", "\xff")
	l := newLayout("/test")
	f.Fuzz(func(t *testing.T, app, id string) {
		key := registry.Key{App: app, ID: id}
		if again, ok := l.parseInstance([]byte(l.instance(key))); !ok || again != key {
			t.Fatalf("%s reads back as %q", l.instance(key), again)
		}
		foreign := l.instances + app + "/" + id
		if found, ok := l.parseInstance([]byte(foreign)); ok && l.instance(found) != foreign {
			t.Fatalf("%q passes for %q", foreign, l.instance(found))
		}
	})
}

// A node rewrites a key that differs from what it holds, so a value that changed at each reading would never rest.
func FuzzAStoredValueReadsBack(f *testing.F) {
	f.Add(`{"record":{"registration":{"version":{"time":1,"node":"A"},"instance":{"metadata":{"a":"b"}}},"expired":{"time":3},` +
		`"override":{"version":{"time":2},"status":"DOWN"},"edits":{"a":{"version":{"time":2},"value":"c"}}},"at":"2027-01-01T00:00:00Z"}`)
	f.Add(`{"record":{"cancelled":{"time":5,"node":"B"}},"overrideCancelled":true,"lapsed":{"time":9}}`)
	key := registry.NewKey("cart", "a")
	f.Fuzz(func(t *testing.T, text string) {
		value, err := decodeStored(key, []byte(text))
		if err != nil {
			return
		}
		written := value.encode()
		again, err := decodeStored(key, []byte(written))
		if err != nil || again.encode() != written || again.Record.Key != key || again.Record.Registered() != value.Record.Registered() ||
			again.Lapsed.IsZero() != value.Lapsed.IsZero() {
			t.Fatalf("%s reads back as %s: %v", written, again.encode(), err)
		}
	})
}

func FuzzAHeartbeatReadsBackWhateverFollowsIt(f *testing.F) {
	f.Add([]byte("twelve bytes and a few"), uint32(1500))
	key := registry.NewKey("cart", "a")
	f.Fuzz(func(t *testing.T, others []byte, millis uint32) {
		age := time.Duration(millis) * time.Millisecond
		count := 0
		for found, foundAge := range append(beats(nil).add(key, age), others...).all() {
			if count++; foundAge < 0 || count == 1 && (found != digestOf(key) || foundAge != age) {
				t.Fatalf("heartbeat %d is of %x, %v ago", count, found, foundAge)
			}
		}
		if count != 1+len(others)/beatSize {
			t.Fatalf("got %d heartbeats", count)
		}
	})
}
