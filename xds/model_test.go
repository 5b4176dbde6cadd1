package xds_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/seed"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/xds"
)

// model treats responses as Envoy does: a new or changed cluster warms until its endpoints come, and clusters are
// not acknowledged while any is warming. A route table's version lists the clusters that it names.
type model struct {
	*client
	queue   []reply
	holds   [snapshot.TypeCount]map[string]string
	warming map[string]bool
	active  map[string]bool
	owesCDS bool
}

func (m *model) step() bool {
	if m.queue = append(m.queue, m.drain()...); len(m.queue) == 0 {
		return false
	}
	got := m.queue[0]
	m.queue = m.queue[1:]
	before := maps.Clone(m.holds[got.typ])
	if got.typ == cds && m.variant == xds.StateOfTheWorld {
		clear(m.holds[cds])
	}
	for _, item := range got.items {
		name, version, _ := strings.Cut(item, "@")
		if removed, ok := strings.CutPrefix(name, "-"); ok {
			delete(m.holds[got.typ], removed)
			continue
		}
		m.holds[got.typ][name] = version
		if got.typ == cds && before[name] != version {
			m.warming[name] = true
		} else if got.typ == eds && m.warming[name] {
			delete(m.warming, name)
			m.active[name] = true
		}
	}
	if got.typ == cds {
		removed := func(name string, _ bool) bool { return m.holds[cds][name] == "" }
		maps.DeleteFunc(m.warming, removed)
		maps.DeleteFunc(m.active, removed)
		m.want(eds, slices.Sorted(maps.Keys(m.holds[cds]))...)
		m.owesCDS = true
	} else {
		m.ack(got.typ)
	}
	if m.owesCDS && len(m.warming) == 0 {
		m.ack(cds)
		m.owesCDS = false
	}
	return true
}

// No time passes here, so nothing can be rescued by a timeout.
func TestUnderRandomChangesNoRouteLacksItsClusterAndTheProxyCatchesUp(t *testing.T) {
	for round := range uint64(50) {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) { runModel(t, r, seed.Rand(round)) })
		})
	}
}

func connectModel(r *rig) *model {
	m := &model{client: r.connect(aggregated), warming: map[string]bool{}, active: map[string]bool{}}
	for typ := range m.holds {
		m.holds[typ] = map[string]string{}
	}
	m.want(cds)
	m.want(rds, "table")
	return m
}

func (m *model) checkedStep(t *testing.T) bool {
	progressed := m.step()
	for _, name := range strings.Split(m.holds[rds]["table"], ",")[1:] {
		if !m.active[name] {
			t.Fatalf("the route table names %s, which is not active", name)
		}
	}
	return progressed
}

func TestAClusterThatVanishesBetweenTwoReadsIsNeverRoutedTo(t *testing.T) {
	for read := range int32(12) {
		t.Run(fmt.Sprint(read), func(t *testing.T) {
			inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
				r.set(resource(rds, "table", "to"))
				m := connectModel(r)
				for m.checkedStep(t) {
				}
				var reads atomic.Int32
				r.beforeGet.Store(new(func() {
					if reads.Add(1) == read+1 {
						r.set(gone(cds, "a"), resource(rds, "table", "to"))
					}
				}))
				r.setSilently(cluster("a", "1"))
				r.set(resource(rds, "table", "to,a", "a"))
				for m.checkedStep(t) {
				}
			})
		})
	}
}

func runModel(t *testing.T, r *rig, random *rand.Rand) {
	m, services := connectModel(r), map[string]bool{}
	for i := range 150 {
		name, version := string(rune('a'+random.IntN(5))), fmt.Sprint(i)
		var changes []*snapshot.Resource
		switch random.IntN(7) {
		case 0:
			services[name], changes = true, append(changes, cluster(name, version))
		case 1:
			delete(services, name)
			changes = append(changes, gone(cds, name))
		case 2:
			changes = append(changes, resource(eds, name, version))
		default:
			m.checkedStep(t)
		}
		names := slices.Sorted(maps.Keys(services))
		changes = append(changes, resource(rds, "table", strings.Join(append([]string{"to"}, names...), ","), names...))
		random.Shuffle(len(changes), func(i, j int) { changes[i], changes[j] = changes[j], changes[i] })
		r.set(changes...)
	}
	for m.checkedStep(t) {
	}

	if len(m.holds[cds]) != len(services) || len(m.warming) > 0 || r.Proxies()[0].State != xds.InSync {
		t.Errorf("the proxy has %v with %v warming and is %+v; want %v", m.holds[cds], m.warming, r.Proxies(), services)
	}
	for ref, want := range r.resources {
		if got := m.holds[ref.Type][ref.Name]; got != want.Version && (ref.Type != eds || services[ref.Name]) {
			t.Errorf("%v is at %q, want %q", ref, got, want.Version)
		}
	}
}
