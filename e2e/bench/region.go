//go:build interop && linux

package main

import (
	"fmt"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/internal/admin"
)

// regionCopy starts an empty node whose every service fails over to another region.
func (b *bench) regionCopy() []figure {
	remote := b.fill(b.startRollcall(), b.shape(30_000, 1200))
	defer remote.Kill()
	config := fmt.Sprintf("regions: {eu: {url: %q}}\ndefaults: {failover: [eu]}", remote.rollcall.EurekaURL())
	instances := len(remote.All())
	var took, cpu report.Series
	for range b.repeats {
		b.settle(remote)
		s := b.measured(b.newRollcall("--region", "us").WriteConfig(config))
		took = append(took, timed(func() {
			b.launch(s.rollcall)
			// A node that has waited too long for a region is ready without it.
			load.Poll(b, time.Millisecond, "the region's copy", func() bool {
				var regions admin.Regions
				harness.Must(b, s.rollcall.Get("/api/v1/regions").JSON(&regions))
				return regions.Remote[0].Instances == instances && !regions.Remote[0].SyncedAt.IsZero()
			})
		}))
		b.settle(s)
		cpu = append(cpu, s.cpu())
		s.Kill()
	}
	return []figure{
		{"A region of 30,000 instances: a start, until ready with its first copy", inProportion, took},
		{"A region of 30,000 instances: CPU for that, and to save the copy", inProportion, cpu},
	}
}
