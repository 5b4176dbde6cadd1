package server

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

func TestMemoryGoesBackOnceABurstIsOver(t *testing.T) {
	t.Setenv("GOGC", "")
	synctest.Test(t, func(t *testing.T) {
		go trimMemory(t.Context())
		time.Sleep(trimPeriod * 5 / 2)
		const size = 256 << 20
		start := readMemoryUse().held
		runtime.KeepAlive(make([]byte, size))
		forced := func() uint32 {
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			return stats.NumForcedGC
		}
		for _, step := range []struct {
			name  string
			lasts time.Duration
			trims uint32
		}{{"the burst", trimPeriod, 0}, {"the quiet after it", trimPeriod, 1}, {"an idle minute", time.Minute, 0}} {
			before := forced()
			time.Sleep(step.lasts)
			if trims := forced() - before; trims != step.trims {
				t.Errorf("%s had %d trims, want %d", step.name, trims, step.trims)
			}
		}
		if held := readMemoryUse().held; held > start+size/4 {
			t.Errorf("%d bytes are held, and %d were before the burst", held, start)
		}
	})
}

func TestALargeHeapGetsLessSpareRoom(t *testing.T) {
	for live, want := range map[uint64]int{0: 100, 384 << 20: 100, 768 << 20: 50, 3 << 30: 15, 1 << 40: 15} {
		if got := sparePercent(live); got != want {
			t.Errorf("a heap of %d bytes may grow by %d%%, want %d%%", live, got, want)
		}
	}
}
