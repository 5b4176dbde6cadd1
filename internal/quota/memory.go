package quota

import (
	"math"
	"runtime/debug"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Memory is what the process may use: GOMEMLIMIT if that is set, and otherwise its container's or machine's memory.
// Pools of memory are parts of it, so a fleet that fits the machine fits the limits.
var Memory = sync.OnceValue(func() int64 {
	if set := debug.SetMemoryLimit(-1); set != math.MaxInt64 {
		return set
	}
	found, _ := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)() // Linux and macOS always know the latter
	return int64(found)
})
