package lists

import (
	"iter"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

// appIndex says which apps have instances under a name, in order.
type appIndex map[string][]appCount

type appCount struct {
	app       string
	instances int
}

func (x appIndex) add(name, app string, by int) {
	apps := x[name]
	i, found := slices.BinarySearchFunc(apps, app, func(c appCount, app string) int { return strings.Compare(c.app, app) })
	switch {
	case !found:
		x[name] = slices.Insert(apps, i, appCount{app, by})
	case apps[i].instances+by > 0:
		apps[i].instances += by
	case len(apps) > 1:
		x[name] = slices.Delete(apps, i, i+1)
	default:
		delete(x, name)
	}
}

// vipsIn splits a VIP list as Eureka's VIP routes do: with no trimming and no change of case.
func vipsIn(list string) iter.Seq[string] {
	return strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' })
}

// Get returns an instance, or nil. If the key has no app, it is the first by app name that has the id.
func (c *Cache) Get(key registry.Key) *registry.Entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	if apps := c.byID[key.ID]; key.App == "" && len(apps) > 0 {
		key.App = apps[0].app
	}
	for item := range c.live.from(key) {
		if item.Key == key {
			return item.Entry
		}
		break
	}
	return nil
}

// App returns the instances of an app, given its upper-case name.
func (c *Cache) App(name string) []codec.Item {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.appendApp(nil, name)
}

func (c *Cache) appendApp(items []codec.Item, name string) []codec.Item {
	for item := range c.live.from(registry.Key{App: name}) {
		if item.App != name {
			break
		}
		items = append(items, item)
	}
	return items
}

// VIP returns the instances that list a VIP or a secure VIP, under their own hash.
func (c *Cache) VIP(name string, secure bool) (codec.Header, []codec.Item) {
	index, listOf := c.byVIP, func(item codec.Item) string { return item.VIPAddress }
	if secure {
		index, listOf = c.bySecureVIP, func(item codec.Item) string { return item.SecureVIPAddress }
	}
	var items []codec.Item
	c.mu.Lock()
	for _, candidate := range index[name] {
		items = c.appendApp(items, candidate.app)
	}
	c.mu.Unlock()

	counts := map[registry.Status]int{}
	items = slices.DeleteFunc(items, func(item codec.Item) bool {
		for vip := range vipsIn(listOf(item)) {
			if vip == name {
				counts[item.Status]++
				return false
			}
		}
		return true
	})
	return codec.Header{Version: -1, Hash: Hash(counts)}, items
}
