package registry

import (
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/seed"
)

func randomChange(random *rand.Rand, node int) Record {
	change := Record{Key: NewKey("a", "1")}
	version, value := Version{Time: random.Int64N(5) + 1, Node: strconv.Itoa(node)}, strconv.Itoa(node)
	switch random.IntN(6) {
	case 0, 1:
		change.Registration = Registration{Version: version, Instance: &Instance{HostName: value}}
	case 2:
		change.Override = Override{version, []Status{"", Up, OutOfService}[random.IntN(3)], Origin{Actor: value}}
	case 3:
		change.Edits = map[string]Edit{strconv.Itoa(random.IntN(2)): {version, value}}
	case 4:
		change.Cancelled = version
	case 5:
		change.Sharing = Sharing{version, []string{value}}
	}
	return change
}

func TestMergeIgnoresOrderGroupingAndRepetition(t *testing.T) {
	random := seed.Rand(0)
	for range 5000 {
		var changes []Record
		var want Record
		for node := range 2 + random.IntN(6) {
			changes = append(changes, randomChange(random, node))
			want = Merge(want, changes[node])
		}
		pile := append([]Record{changes[0], changes[1]}, changes...)
		for len(pile) > 1 {
			random.Shuffle(len(pile), func(i, j int) { pile[i], pile[j] = pile[j], pile[i] })
			pile = append(pile[2:], Merge(pile[0], pile[1]))
		}
		if !reflect.DeepEqual(pile[0], want) {
			t.Fatalf("changes %+v\nmerge to %+v\nand to   %+v", changes, want, pile[0])
		}
	}
}
