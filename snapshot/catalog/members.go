package catalog

import (
	"slices"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// These change a sorted list in place. They search for each change, and move the runs in between unread.

func with(members, arrived []*snapshot.Candidate) []*snapshot.Candidate {
	slices.SortFunc(arrived, (*snapshot.Candidate).Compare)
	end := len(members)
	members = append(members, arrived...)
	for i, c := range slices.Backward(arrived) {
		at, _ := slices.BinarySearchFunc(members[:end], c, (*snapshot.Candidate).Compare)
		copy(members[at+i+1:], members[at:end])
		members[at+i], end = c, at
	}
	return members
}

// without takes out candidates that are in the list, which may also hold other states of their instances.
func without(members, departed []*snapshot.Candidate) []*snapshot.Candidate {
	gaps := make([]int, 0, len(departed)+1)
	for _, c := range departed {
		at, _ := slices.BinarySearchFunc(members, c, (*snapshot.Candidate).Compare)
		gaps = append(gaps, at+slices.Index(members[at:], c))
	}
	slices.Sort(gaps)
	gaps = append(gaps, len(members))
	for i := range departed {
		copy(members[gaps[i]-i:], members[gaps[i]+1:gaps[i+1]])
	}
	return slices.Delete(members, len(members)-len(departed), len(members))
}
