package lists

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/seed"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

func instanceOf(app, id string) *registry.Instance {
	return &registry.Instance{Key: registry.NewKey(app, id), HostName: "localhost", IPAddr: "127.0.0.1",
		Status: registry.Up, DataCenter: registry.DataCenter{Name: "MyOwn"}, VIPAddress: app}
}

func entryOf(instance *registry.Instance) *registry.Entry {
	return &registry.Entry{Instance: instance, Status: instance.Status, Metadata: instance.Metadata}
}

// inflate reads one gzip member, as some Java clients do, and checks its CRC and length.
func inflate(t testing.TB, member []byte) []byte {
	source := bytes.NewReader(member)
	reader, err := gzip.NewReader(source)
	if err != nil {
		t.Error(err)
		return nil
	}
	reader.Multistream(false)
	text, err := io.ReadAll(reader)
	if err != nil || source.Len() > 0 {
		t.Errorf("%v, with %d bytes left", err, source.Len())
	}
	return text
}

func TestPagesJoinIntoTheListEncodedWhole(t *testing.T) {
	random, cache := seed.Rand(0), New()
	live := map[registry.Key]codec.Item{}
	for round := range 60 {
		for range random.IntN(150) {
			// One large app among many small ones, growing and then shrinking to nothing.
			entry := entryOf(instanceOf(fmt.Sprint("app", max(random.IntN(40)-20, 0)), fmt.Sprint(random.IntN(150))))
			if round < 20 {
				cache.Put(entry)
				live[entry.Key] = codec.Item{Entry: entry}
			} else if sorted := slices.SortedFunc(maps.Values(live), inReplyOrder); len(sorted) > 0 && random.IntN(3) == 0 {
				gone := sorted[random.IntN(len(sorted))]
				cache.Remove(gone.Entry)
				delete(live, gone.Key)
			}
		}
		style, reply := codec.Style{Format: codec.Format(round % 2), Compact: round%5 == 0}, cache.Full()
		want := style.AppendList(nil, reply.Header, slices.SortedFunc(maps.Values(live), inReplyOrder))
		if !bytes.Equal(bytes.Join(reply.Plain(style), nil), want) || !bytes.Equal(inflate(t, reply.Gzip(style)), want) {
			t.Fatalf("round %d: the pages differ from the whole", round)
		}
		if limit := 1 + len(live)*8/pageSize; len(reply.pages) > limit {
			t.Fatalf("round %d: %d instances take %d pages", round, len(live), len(reply.pages))
		}
	}
	if len(live)+len(cache.byID)+len(cache.byVIP) > 0 {
		t.Errorf("left over: %d instances, %d ids, %d VIPs", len(live), len(cache.byID), len(cache.byVIP))
	}
}

func TestAChangeCostsOnePage(t *testing.T) {
	cache := New()
	for i := range 1000 {
		cache.Put(entryOf(instanceOf("big", fmt.Sprint(i))))
	}
	before := cache.Full().pages
	cache.Put(entryOf(instanceOf("big", "500")))
	changed := slices.DeleteFunc(slices.Clone(cache.Full().pages), func(p *frozenPage) bool { return slices.Contains(before, p) })
	if len(changed) != 1 {
		t.Errorf("%d of %d pages were made again", len(changed), len(before))
	}
}

func TestEachReplyMatchesItsHashUnderConcurrentWrites(t *testing.T) {
	cache := New()
	var group sync.WaitGroup
	for worker := range 4 {
		group.Go(func() {
			for i := range 30 {
				key := instanceOf(fmt.Sprint("app", worker), fmt.Sprint(i))
				cache.Put(entryOf(key))
				list, err := codec.DecodeList(inflate(t, cache.Full().Gzip(codec.Style{})))
				own := slices.ContainsFunc(list.Instances, func(d codec.Decoded) bool { return d.Instance.Key == key.Key })
				if err != nil || !own || list.Hash != fmt.Sprintf("UP_%d_", len(list.Instances)) {
					t.Errorf("%d instances under hash %s; own write seen: %v; %v", len(list.Instances), list.Hash, own, err)
				}
			}
		})
	}
	group.Wait()
}

func TestALargeAppSharesPagesAndStaysFresh(t *testing.T) {
	cache, style := New(), codec.Style{Format: codec.JSON}
	live := map[registry.Key]codec.Item{}
	put := func(app string, id int, vip string) {
		instance := instanceOf(app, fmt.Sprint(id))
		instance.VIPAddress = vip
		live[instance.Key] = codec.Item{Entry: entryOf(instance)}
		cache.Put(live[instance.Key].Entry)
	}
	sorted := func(keep func(codec.Item) bool) []codec.Item {
		return slices.DeleteFunc(slices.SortedFunc(maps.Values(live), inReplyOrder), func(item codec.Item) bool { return !keep(item) })
	}
	for id := range 900 {
		put([]string{"a", "large", "large", "large", "z"}[id%5], id, "shop")
	}
	for id := range 20 {
		put("large", 45*id+1, "other")
		items := sorted(func(item codec.Item) bool { return item.App == "LARGE" })
		want := style.AppendApplicationEnd(style.AppendItems(style.AppendApplicationStart(nil), "", items))
		if !bytes.Equal(bytes.Join(cache.App("LARGE").Plain(style), nil), want) {
			t.Fatalf("the app is wrong after %d changes", id+1)
		}
		vip := cache.VIP("shop", false)
		want = style.AppendList(nil, vip.Header, sorted(func(item codec.Item) bool { return item.VIPAddress == "shop" }))
		if !bytes.Equal(bytes.Join(vip.Plain(style), nil), want) {
			t.Fatalf("the VIP is wrong after %d changes", id+1)
		}
	}
	full := cache.Full().pages
	own := slices.DeleteFunc(cache.App("LARGE").pages, func(p *frozenPage) bool { return slices.Contains(full, p) })
	if len(own) > 2 {
		t.Errorf("%d pages are encoded for each reply, want only the two at the ends", len(own))
	}
}

func TestLookupsFollowChanges(t *testing.T) {
	cache := New()
	put := func(app, id, vips string) {
		instance := instanceOf(app, id)
		instance.VIPAddress, instance.SecureVIPAddress = vips, "safe-"+id
		cache.Put(entryOf(instance))
	}
	expect := func(vip string, secure bool, want string) {
		t.Helper()
		reply := cache.VIP(vip, secure)
		got := reply.Hash
		for _, page := range reply.pages {
			for _, item := range page.items {
				got += " " + item.String()
			}
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", vip, got, want)
		}
	}
	put("b", "1", "shop,shop")
	put("a", "1", "cart,shop")
	put("a", "2", "cart")
	expect("shop", false, "UP_2_ A/1 B/1")
	expect("SHOP", false, "")
	expect("safe-2", true, "UP_1_ A/2")
	put("a", "1", "cart")
	expect("shop", false, "UP_1_ B/1")

	for _, app := range []string{"A", "B"} {
		found := cache.Get(registry.Key{ID: "1"})
		if found == nil || found.App != app {
			t.Fatalf("by id: got %v, want app %s", found, app)
		}
		cache.Remove(found)
	}
	if found := cache.Get(registry.Key{ID: "1"}); found != nil {
		t.Errorf("by id: got %v after its removal", found)
	}
}

func inReplyOrder(a, b codec.Item) int { return placeOf(a).compare(placeOf(b)) }
