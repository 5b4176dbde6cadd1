package registry

import (
	"container/heap"
	"time"
)

// leaseQueue is a heap of leases, the one that is due first on top.
type leaseQueue []*lease

func (q leaseQueue) Len() int           { return len(q) }
func (q leaseQueue) Less(i, j int) bool { return q[i].due < q[j].due }

func (q leaseQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = int32(i), int32(j)
}

func (q *leaseQueue) Push(item any) {
	l := item.(*lease)
	l.index = int32(len(*q))
	*q = append(*q, l)
}

func (q *leaseQueue) Pop() any {
	last := len(*q) - 1
	l := (*q)[last]
	(*q)[last] = nil
	*q = (*q)[:last]
	return l
}

func (q *leaseQueue) reschedule(l *lease, due time.Duration) {
	l.due = due
	heap.Fix(q, int(l.index))
}
