package projection_test

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/migration/projection"
	"github.com/rollcall-mesh/rollcall/internal/seed"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
	"github.com/rollcall-mesh/rollcall/registry/eureka/lists"
)

var json = codec.Style{Format: codec.JSON}

type aliases = map[string]projection.Alias

func newInstance(app, id, vips string) *registry.Instance {
	return &registry.Instance{
		Key: registry.NewKey(app, id), HostName: "127.0.0.2", IPAddr: "127.0.0.2", Status: registry.Up, VIPAddress: vips,
		Port: registry.Port{Number: 8080, Enabled: true}, DataCenter: registry.DataCenter{Name: "MyOwn"},
	}
}

func register(reg *registry.Registry, instances ...*registry.Instance) *registry.Registry {
	for _, instance := range instances {
		reg.Replace(instance, "", registry.Origin{})
	}
	return reg
}

func aliasOf(service string, port uint16) projection.Alias {
	return projection.Alias{Identity: projection.Identity{App: registry.NewKey(service, "").App, VIPs: []string{service}}, Service: service, Host: "127.0.0.1", Port: port}
}

// copyOf is a client's copy: each instance's status, port and VIPs.
type copyOf map[registry.Key][3]string

func (c copyOf) apply(t *testing.T, reply *lists.Reply) (hashMatches bool) {
	t.Helper()
	list, err := codec.DecodeList(bytes.Join(reply.Plain(json), nil))
	if err != nil || len(list.Rejected) > 0 {
		t.Fatal(err, list.Rejected)
	}
	for _, item := range list.Instances {
		i := item.Instance
		if c[i.Key] = [3]string{string(i.Status), fmt.Sprint(i.Port.Number), i.VIPAddress}; item.Action == codec.Deleted {
			delete(c, i.Key)
		}
	}
	counts := map[registry.Status]int{}
	for _, fields := range c {
		counts[registry.Status(fields[0])]++
	}
	return lists.Hash(counts) == list.Hash
}

func fetch(t *testing.T, v *projection.Projection) copyOf {
	t.Helper()
	c := copyOf{}
	if !c.apply(t, v.Lists.Full()) {
		t.Fatalf("a full list does not match its own hash")
	}
	return c
}

func TestWhatAViewLists(t *testing.T) {
	secure := newInstance("orders", "secure", "orders")
	secure.SecurePort = registry.Port{Number: 8443, Enabled: true}
	reg := register(registry.New(registry.Options{}), secure,
		newInstance("orders", "plain", "Orders:8080"), newInstance("orders", "shared", "orders, billing"),
		newInstance("orders-next", "other-app", "orders"), newInstance("cart", "untouched", "cart"),
		newInstance("cart", "rollcall-view:cart", "cart"))
	got := fetch(t, projection.New(reg, time.Time{}, aliases{"orders": aliasOf("orders", 15101)}, nil))
	want := copyOf{
		{App: "ORDERS", ID: "rollcall-view:orders"}: {"UP", "15101", "orders"},
		{App: "ORDERS", ID: "secure"}:               {"UP", "8080", ""},
		{App: "ORDERS", ID: "shared"}:               {"UP", "8080", " billing"},
		{App: "ORDERS-NEXT", ID: "other-app"}:       {"UP", "8080", ""},
		{App: "CART", ID: "untouched"}:              {"UP", "8080", "cart"},
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}

func TestIdentityOf(t *testing.T) {
	a, b := newInstance("next", "a", "ORDERS,billing"), newInstance("orders", "b", "orders:8080,http://b/")
	a.Metadata = registry.MetadataOf(map[string]string{"context-path": "/api", "zone": "a", "management.port": "9000"})
	b.Metadata = registry.MetadataOf(map[string]string{"context-path": "/api", "zone": "b", "management.port": "9000"})
	members := register(registry.New(registry.Options{}), a, b).Entries()
	want := projection.Identity{App: "ORDERS", VIPs: []string{"ORDERS", "orders:8080"}, Metadata: registry.MetadataOf(map[string]string{"context-path": "/api"})}
	for range 2 {
		if got := projection.IdentityOf("orders", members, registry.ByVIP); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
		slices.Reverse(members)
	}
}

func TestNamingByAppHandsEveryVIPToTheAlias(t *testing.T) {
	reg := register(registry.New(registry.Options{Naming: registry.ByApp}), newInstance("shop", "a", "orders,cart"))
	alias := projection.Alias{Identity: projection.IdentityOf("shop", reg.Entries(), registry.ByApp), Service: "shop", Host: "127.0.0.1", Port: 1}
	want := copyOf{{App: "SHOP", ID: "rollcall-view:shop"}: {"UP", "1", "cart,orders"}}
	if got := fetch(t, projection.New(reg, time.Time{}, aliases{"shop": alias}, nil)); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestDeltasAloneKeepAClientRight(t *testing.T) {
	services := []string{"a", "b", "c"}
	for round := range uint64(5) {
		synctest.Test(t, func(t *testing.T) {
			random := seed.Rand(round)
			pick := func() string { return services[random.IntN(len(services))] }
			reg := registry.New(registry.Options{NoLeases: true})
			shown := aliases{}
			v := projection.New(reg, time.Time{}, shown, nil)
			client := fetch(t, v)
			for step := range 100 {
				instance := newInstance(pick(), fmt.Sprint(random.IntN(3)), pick()+","+pick())
				switch service := pick(); random.IntN(6) {
				case 0, 1:
					register(reg, instance)
				case 2:
					_ = reg.Cancel(context.Background(), instance.Key, registry.Origin{}) // it need not exist
				case 3:
					_ = reg.SetOverride(context.Background(), instance.Key, registry.OutOfService, registry.Origin{})
				case 4:
					alias := aliasOf(service, uint16(1+random.IntN(2)))
					alias.App, shown = instance.App, maps.Clone(shown)
					shown[service] = alias
				case 5:
					shown = maps.Clone(shown)
					delete(shown, service)
				}
				v.Show(shown, nil)
				time.Sleep(30 * time.Second)
				fresh := projection.New(reg, time.Time{}, shown, nil)
				if matches, want := client.apply(t, v.Lists.Delta()), fetch(t, fresh); !matches || !maps.Equal(client, want) {
					t.Fatalf("round %d, step %d: hash matches: %v; the client has\n%v, want\n%v", round, step, matches, client, want)
				}
				fresh.Close()
			}
		})
	}
}

// One UP instance in place of another leaves the hash as it was.
func TestAClientThatMissedASwapFindsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := register(registry.New(registry.Options{NoLeases: true}), newInstance("orders", "only", "orders"))
		v, orders := projection.New(reg, time.Time{}, nil, nil), aliases{"orders": aliasOf("orders", 15101)}
		for _, state := range [][2]aliases{{orders, nil}, {nil, orders}} {
			absent := fetch(t, v)
			v.Show(state[0], state[1])
			v.Show(state[0], nil) // as when its port has closed
			time.Sleep(2 * lists.Retention)
			v.Remind()
			if absent.apply(t, v.Lists.Delta()) {
				t.Errorf("the hash matches a copy of %v", absent)
			}
		}
	})
}

func TestARestartSendsOnlyWhatClientsMayLack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := register(registry.New(registry.Options{NoLeases: true}), newInstance("orders", "o", "orders"), newInstance("cart", "c", "cart"))
		orders := aliases{"orders": aliasOf("orders", 15101)}
		client := fetch(t, projection.New(reg, time.Time{}, orders, nil))
		time.Sleep(time.Hour)

		restarted, delta := projection.New(reg, time.Now(), nil, orders), copyOf{}
		if !client.apply(t, restarted.Lists.Delta()) || !maps.Equal(client, fetch(t, restarted)) {
			t.Errorf("the client has %v", client)
		}
		if delta.apply(t, restarted.Lists.Delta()); len(delta) != 1 {
			t.Errorf("the delta adds %v, want only the instance of orders", delta)
		}
	})
}

func TestAnAliasHasTheHealthPathThatItsSidecarCanReach(t *testing.T) {
	for registered, want := range map[string]string{
		"http://127.0.0.2:8080/a%20b/health?key=1": "/a%20b/health",
		"http://127.0.0.2:9090/actuator/health":    "",
		"http://127.0.0.2/health":                  "",
		"":                                         "",
	} {
		instance := newInstance("orders", "1", "orders")
		instance.HealthCheckURL = registered
		if got := projection.IdentityOf("orders", []*registry.Entry{{Instance: instance}}, registry.ByVIP).HealthPath; got != want {
			t.Errorf("%q gives the path %q, want %q", registered, got, want)
		}
	}
}
