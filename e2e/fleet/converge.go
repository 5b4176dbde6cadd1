package fleet

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/internal/seed"
)

const (
	rounds        = 10
	writesInRound = 12
	noOverride    = "UNKNOWN"
)

var services = []string{"orders", "cart", "search"}

// subject is an instance, and what the cluster has promised about it.
type subject struct {
	*harness.Lease
	cancelled bool
	// overrides holds the last one that was acknowledged, and any since then whose outcome is unknown.
	overrides []string
}

type run struct {
	Fleet
	t        harness.T
	random   *rand.Rand
	subjects []*subject
	// acknowledged counts overrides, so that a run which set none cannot pass.
	acknowledged int
}

// Converges makes a seeded series of writes on all nodes, through partitions and kills. In the end every node must
// have the same registry and EDS versions, every live instance and no cancelled one, and every acknowledged override.
func Converges(t harness.T, f Fleet, round uint64) {
	t.Helper()
	f.Start()
	r := &run{Fleet: f, t: t, random: seed.Rand(round)}
	for range 2 * len(services) {
		r.register()
	}
	harness.Eventually(t, r.agree)
	for range rounds {
		isolated, killAt := r.random.IntN(len(f.Nodes)), r.random.IntN(2*writesInRound)
		f.Isolate(isolated)
		for i := range writesInRound {
			r.write()
			if i == killAt {
				node := f.Nodes[r.random.IntN(len(f.Nodes))]
				node.Kill()
				node.Launch().WaitHealthy()
			}
		}
		f.Heal(isolated)
		// Some partitions follow each other before the last has been repaired.
		if r.random.IntN(3) == 0 {
			harness.Within(t, 2*harness.Patience, r.agree)
		}
	}
	harness.Within(t, 2*harness.Patience, r.agree)
	if r.acknowledged < rounds {
		t.Errorf("only %d changes of override were acknowledged", r.acknowledged)
	}
}

func (r *run) register() {
	instance := harness.Instance{
		App: services[r.random.IntN(len(services))], Addr: harness.FreeAddr(r.t), Interval: time.Second, Duration: 20 * time.Second,
	}
	lease := r.Eureka(r.t, r.random.IntN(len(r.Nodes))).Register(instance)
	r.subjects = append(r.subjects, &subject{Lease: lease, overrides: []string{noOverride}})
}

func (r *run) write() {
	s, node := r.subjects[r.random.IntN(len(r.subjects))], r.Nodes[r.random.IntN(len(r.Nodes))].Eureka()
	switch choice := r.random.IntN(12); {
	case choice < 2:
		r.register()
	case choice < 3:
		s.Pause()
		s.cancelled = true
		node.Do(http.MethodDelete, s.Path(), "")
	case choice < 5 && !s.cancelled:
		s.SetStatus([]string{"UP", "DOWN"}[choice%2])
	case choice < 6:
		node.Do(http.MethodPut, fmt.Sprintf("%s/metadata?weight=%d", s.Path(), 1+r.random.IntN(9)), "")
	case choice < 10:
		r.expect(s, "OUT_OF_SERVICE", node.Do(http.MethodPut, s.Path()+"/status?value=OUT_OF_SERVICE", ""))
	default:
		r.expect(s, noOverride, node.Do(http.MethodDelete, s.Path()+"/status", ""))
	}
}

func (r *run) expect(s *subject, override string, reply harness.Reply) {
	if reply.OK() == nil {
		s.overrides = []string{override}
		r.acknowledged++
	} else if reply.Status != http.StatusNotFound {
		s.overrides = append(s.overrides, override)
	}
}

func (r *run) agree() error {
	var first map[string]harness.Object
	var firstVersions map[string]string
	for i, node := range r.Nodes {
		listed, err := instancesOf(node)
		if err == nil {
			err = r.keepsPromises(listed)
		}
		if err != nil {
			return fmt.Errorf("node %d: %w", i, err)
		}
		versions, err := endpointVersions(node, services)
		if err != nil {
			return fmt.Errorf("node %d: %w", i, err)
		}
		if i == 0 {
			first, firstVersions = listed, versions
		}
		for id, instance := range listed {
			if !reflect.DeepEqual(instance, first[id]) {
				return fmt.Errorf("node %d has\n%v\nand node 0 has\n%v", i, instance, first[id])
			}
		}
		if !maps.Equal(versions, firstVersions) {
			return fmt.Errorf("node %d has EDS versions %v, and node 0 has %v", i, versions, firstVersions)
		}
	}
	return nil
}

func (r *run) keepsPromises(listed map[string]harness.Object) error {
	for _, s := range r.subjects {
		instance, present := listed[s.ID]
		if present == s.cancelled {
			return fmt.Errorf("%s: listed is %v, and cancelled is %v", s.ID, present, s.cancelled)
		}
		if override, _ := instance["overriddenStatus"].(string); present && !slices.Contains(s.overrides, override) {
			return fmt.Errorf("%s has the override %q, want one of %v", s.ID, override, s.overrides)
		}
	}
	return nil
}

// instancesOf returns every field of every instance but the two that are each node's own.
func instancesOf(node *harness.Server) (map[string]harness.Object, error) {
	list, _, err := harness.List[harness.Object](node.Eureka(), "apps")
	instances := map[string]harness.Object{}
	for _, instance := range list {
		delete(instance, "actionType")
		delete(harness.Dig(instance, "leaseInfo"), "lastRenewalTimestamp")
		instances[instance["instanceId"].(string)] = instance
	}
	return instances, err
}
