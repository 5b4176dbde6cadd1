package server

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/wait"
)

// trimPeriod outlasts the lulls in a rolling deployment, after which the memory would only be taken again.
const trimPeriod = 5 * time.Second

// trimMemory gives memory back while the node allocates little. Go lets a heap double between collections, which suits a
// burst of reconnects or registrations, but a registry mostly holds much and allocates little.
func trimMemory(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return // the operator has chosen
	}
	var trimmed, before memoryUse
	for wait.For(ctx, trimPeriod) {
		now := readMemoryUse()
		if now.worthTrimming(before, trimmed) {
			debug.FreeOSMemory()
			trimmed = readMemoryUse()
		}
		before = now
	}
}

// memoryUse is what the runtime holds of the system's memory, and all that it has ever allocated.
type memoryUse struct{ held, allocated uint64 }

// worthTrimming compares with a period ago, and with the end of the last trim.
func (now memoryUse) worthTrimming(before, trimmed memoryUse) bool {
	quiet := now.allocated-before.allocated < now.held/2
	return quiet && now.held > trimmed.held+trimmed.held/3
}

func readMemoryUse() memoryUse {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/gc/heap/allocs:bytes"},
	}
	metrics.Read(samples)
	return memoryUse{held: samples[0].Value.Uint64() - samples[1].Value.Uint64(), allocated: samples[2].Value.Uint64()}
}
