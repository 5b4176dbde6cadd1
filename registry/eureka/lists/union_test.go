package lists_test

import (
	"bytes"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/seed"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
	"github.com/rollcall-mesh/rollcall/registry/eureka/lists"
)

// hostsByKey says which part each listed instance came from.
type hostsByKey map[registry.Key]string

func (copied hostsByKey) apply(t *testing.T, reply *lists.Reply) hostsByKey {
	list, err := codec.DecodeList(bytes.Join(reply.Plain(codec.Style{Format: codec.JSON}), nil))
	if err != nil || list.Rejected != nil {
		t.Fatal(err, list.Rejected)
	}
	for _, sent := range list.Instances {
		if copied[sent.Instance.Key] = sent.Instance.HostName; sent.Action == codec.Deleted {
			delete(copied, sent.Instance.Key)
		}
	}
	return copied
}

func TestAUnionAndItsDeltasListTheEarliestPartsInstances(t *testing.T) {
	const standIn = "for-"
	random := seed.Rand(0)
	caches, held := []*lists.Cache{lists.New(), lists.New(), lists.New()}, []hostsByKey{{}, {}, {}}
	caches[0].StandsFor = func(key registry.Key) (string, bool) { return strings.CutPrefix(key.ID, standIn) }
	change := func() {
		part, app := random.IntN(3), []string{"A", "B", "C"}[random.IntN(3)]
		key := registry.Key{App: app, ID: fmt.Sprint(random.IntN(3))}
		if part == 0 && random.IntN(4) == 0 {
			key.ID = standIn + app
		}
		instance := &registry.Instance{Key: key, HostName: fmt.Sprint("part", part), IPAddr: "127.0.0.1", DataCenter: registry.DataCenter{Name: "MyOwn"}}
		if entry := (&registry.Entry{Instance: instance, Status: registry.Up, Services: []string{app}}); random.IntN(2) == 0 {
			caches[part].Put(entry)
			held[part][key] = instance.HostName
		} else {
			caches[part].Remove(entry)
			delete(held[part], key)
		}
	}
	for range 30 {
		change()
	}
	var writer sync.WaitGroup
	writer.Go(func() {
		for range 100 {
			change()
		}
	})
	union := lists.NewUnion(caches[0], lists.Part{Cache: caches[1], Includes: func(app string) bool { return app != "C" }}, lists.Part{Cache: caches[2]})
	writer.Wait()
	full, position := union.FullWithCursor()
	client, follower := hostsByKey{}.apply(t, full), hostsByKey{}.apply(t, full)
	for step := range 400 {
		change()
		want := hostsByKey{}
		for part := 2; part >= 0; part-- {
			for key, host := range held[part] {
				if replaced := held[0][registry.Key{App: key.App, ID: standIn + key.App}] != ""; part == 0 || !replaced && (part == 2 || key.App != "C") {
					want[key] = host
				}
			}
		}
		var news *lists.Reply
		news, position = union.DeltaSince(position.Cursor)
		for name, got := range map[string]hostsByKey{
			"the full list": hostsByKey{}.apply(t, union.Full()), "a client": client.apply(t, union.Delta()), "a follower": follower.apply(t, news),
		} {
			if !maps.Equal(got, want) {
				t.Fatalf("after step %d %s has %v, want %v", step, name, got, want)
			}
		}
	}
}
