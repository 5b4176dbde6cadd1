package catalog

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/seed"
	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

func member(id int) *snapshot.Candidate {
	return snapshot.NewCandidate(&workload.Workload{Key: workload.Key{App: "A", ID: fmt.Sprint(id)}})
}

func TestMembersStayInOrderThroughAnyBatch(t *testing.T) {
	random, s, live := seed.Rand(0), &service{}, map[int]*snapshot.Candidate{}
	for batch := range 500 {
		for range random.IntN(40) {
			id := random.IntN(30)
			if before := live[id]; before != nil {
				s.remove(before)
				delete(live, id)
			}
			if random.IntN(3) > 0 {
				live[id] = member(id)
				s.add(live[id])
			}
		}
		s.updateMembers()
		if want := slices.SortedFunc(maps.Values(live), (*snapshot.Candidate).Compare); !slices.Equal(s.members, want) {
			t.Fatalf("batch %d left %v, want %v", batch, s.members, want)
		}
	}
}

// A start loads a whole service in one batch.
func BenchmarkFillOneService(b *testing.B) {
	for _, size := range []int{20_000, 200_000} {
		var all []*snapshot.Candidate
		for _, id := range rand.Perm(size) {
			all = append(all, member(id))
		}
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for b.Loop() {
				s := &service{}
				for _, c := range all {
					s.add(c)
				}
				s.updateMembers()
			}
		})
	}
}
