package lists

import (
	"iter"
	"slices"
	"strings"
	"time"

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
	if key.App == "" && c.byID == nil {
		c.byID = appIndex{}
		for item := range c.live.all {
			c.byID.add(item.ID, item.App, +1)
		}
	}
	if apps := c.byID[key.ID]; key.App == "" && len(apps) > 0 {
		key.App = apps[0].app
	}
	return c.live.get(key)
}

// App lists the instances of an app, given its upper-case name. It is nil if there are none.
func (c *Cache) App(name string) *Reply {
	c.mu.Lock()
	defer c.mu.Unlock()
	pages := c.live.freezeApp(nil, name, func(codec.Item) bool { return true }, time.Now())
	if len(pages) == 0 {
		return nil
	}
	return &Reply{pages: pages, oneApp: true}
}

// VIP lists the instances that have a VIP or a secure VIP, under their own hash.
func (c *Cache) VIP(name string, secure bool) *Reply {
	index, listOf := c.byVIP, func(item codec.Item) string { return item.VIPAddress }
	if secure {
		index, listOf = c.bySecureVIP, func(item codec.Item) string { return item.SecureVIPAddress }
	}
	counts := map[registry.Status]int{}
	hasVIP := func(item codec.Item) bool {
		for vip := range vipsIn(listOf(item)) {
			if vip == name {
				counts[item.Status]++
				return true
			}
		}
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var pages []*frozenPage
	for _, candidate := range index[name] {
		pages = c.live.freezeApp(pages, candidate.app, hasVIP, time.Now())
	}
	return &Reply{Header: codec.Header{Version: -1, Hash: Hash(counts)}, pages: pages}
}
