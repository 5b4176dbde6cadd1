//go:build interop && linux

package main

import (
	"errors"
	"strings"

	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/internal/traffic"
)

// trafficQueries reads what 1,200 proxies have reported of 300 apps, each of which calls 35 of 800 services.
func (b *bench) trafficQueries() (figures []figure) {
	s := b.fill(b.startRollcall(), b.shape(8000, 800))
	defer s.Kill()
	reporters := load.NewReporters(b, b.mesh(1200, 35, harness.Delta), s.Population, s.xdsAddr)
	const byService, byCaller = "/api/v1/traffic", "/api/v1/traffic?by=caller"
	var links traffic.Table
	harness.Eventually(b, func() error {
		load.ClosedLoop(connections, func(n int) bool { return n < len(reporters) }, func(n int) { reporters[n].Send() })
		if harness.Must(b, s.rollcall.Get(byCaller).JSON(&links)); len(links.Rows) == 0 {
			return errors.New("no traffic is shown")
		}
		return nil
	})
	b.settle(s)
	defer b.profile("traffic-queries", s)()

	const size = "10,000 links between services: "
	focus := links.Rows[0].Service
	for _, read := range []struct {
		what  string
		paths []string
	}{
		{"the dashboard's graph around one service", []string{byService, byCaller + "&service=" + focus, byCaller + "&caller=" + focus}},
		{"every link", []string{byCaller}},
		{"one service's versions, instances and callers", []string{
			byService + "?by=version&service=" + focus, byService + "?by=instance&service=" + focus, byService + "/callers?service=" + focus,
		}},
		{"`/metrics/traffic`", []string{"/metrics/traffic"}},
	} {
		figures = append(figures, figure{size + "CPU for " + read.what, inProportion, b.cpuAfterChange(s, read.paths...)})
	}
	for _, command := range []string{"traffic", "traffic --by caller"} {
		figures = append(figures, figure{size + "`rollcall " + command + "`", inProportion, b.command(s, strings.Fields(command)...)})
	}
	return figures
}
