package server

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/wait"
)

// trimPeriod outlasts the lulls in a rolling deployment, after which the memory would only be taken again.
const trimPeriod = 5 * time.Second

// mostWhileQuiet is what a node may allocate in a period and be trimmed. A busier one soon takes the memory again, and
// a collection of its heap can take seconds.
const mostWhileQuiet = 64 << 20

// Go lets a heap double between collections. A large one gets spareHeap, or leastSparePercent of itself if that is more.
const (
	spareHeap         = 384 << 20
	leastSparePercent = 15
)

func sparePercent(live uint64) int {
	return int(min(max(100*spareHeap/max(live, 1), leastSparePercent), 100))
}

// trimMemory bounds the heap's spare room, and gives it back while the node allocates little. That room suits a burst of
// reconnects or registrations, but a registry mostly holds much and allocates little.
func trimMemory(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return // the operator has chosen
	}
	var trimmed, before memoryUse
	runtime.GC() // or the first limit would go by a half-restored heap, and everything would wait for a collection
	defer debug.SetGCPercent(debug.SetGCPercent(sparePercent(readMemoryUse().live)))
	for wasBusy := false; wait.For(ctx, trimPeriod); {
		now := readMemoryUse()
		debug.SetGCPercent(sparePercent(now.live))
		allocated := now.allocated - before.allocated
		busy, grown := allocated >= now.held/2, now.held > trimmed.held+trimmed.held/3
		if !busy && allocated < mostWhileQuiet && (wasBusy || grown) {
			debug.FreeOSMemory()
			trimmed = readMemoryUse()
		}
		before, wasBusy = now, busy
	}
}

// collectEarly starts to collect a heap of gigabytes once a third of its spare room is used. Go waits for seven tenths,
// which leaves too little for seconds of marking, and then holds up every request that allocates.
func collectEarly(ctx context.Context) {
	const glance, tightPercent = 500 * time.Millisecond, 20
	for os.Getenv("GOGC") == "" && wait.For(ctx, glance) {
		now := readMemoryUse()
		if spare := sparePercent(now.live); spare < tightPercent && now.objects > now.live+now.live*uint64(spare)/100/3 {
			runtime.GC()
		}
	}
}

// memoryUse is what the runtime holds of the system's memory, all that it has ever allocated, what its last
// collection kept, and the objects that it has now.
type memoryUse struct{ held, allocated, live, objects uint64 }

func readMemoryUse() memoryUse {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/gc/heap/allocs:bytes"},
		{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/objects:bytes"},
	}
	metrics.Read(samples)
	read := func(i int) uint64 { return samples[i].Value.Uint64() }
	return memoryUse{held: read(0) - read(1), allocated: read(2), live: read(3), objects: read(4)}
}
