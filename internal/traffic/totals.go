package traffic

import "github.com/rollcall-mesh/rollcall/internal/cluster"

// Split is one service's calls, divided in two ways.
type Split struct {
	// ByVersion is keyed by the value of the service's version label. Calls that reached no instance, or one without
	// the label, are under "".
	ByVersion map[string]Counts `json:"byVersion"`
	// ByViewPort has the calls that came through a view's port.
	ByViewPort map[uint16]Counts `json:"byViewPort"`
}

// Totals are what the nodes have counted of one service so far. Only the difference between two has a meaning.
type Totals struct {
	// Runs is keyed by a name that changes whenever a node starts to count from zero.
	Runs       map[string]Split     `json:"runs"`
	Unanswered []cluster.Unanswered `json:"unanswered"`
}

// Since returns what all nodes have counted since an earlier reading. It leaves out a run that either reading lacks,
// so no call is counted twice or out of its time, whichever nodes restart or fail to answer.
func (t Totals) Since(earlier Totals) Split {
	sum := Split{map[string]Counts{}, map[uint16]Counts{}}
	for run, now := range t.Runs {
		if before, known := earlier.Runs[run]; known {
			addGrowth(sum.ByVersion, now.ByVersion, before.ByVersion)
			addGrowth(sum.ByViewPort, now.ByViewPort, before.ByViewPort)
		}
	}
	return sum
}

func addGrowth[K comparable](sum, now, before map[K]Counts) {
	for key, counts := range now {
		counts.Sub(before[key])
		counts.Add(sum[key])
		sum[key] = counts
	}
}
