package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const config = "services: {" + service + ": {rollout: {by: version}}}"

func versioned(addr, version string) harness.Instance {
	return harness.Instance{App: service, Addr: addr, Interval: heartbeat, Duration: lease, Metadata: map[string]string{"version": version}}
}

// deployBadVersion counts its requests apart from the earlier ones, none of which should fail.
func (d *demo) deployBadVersion(ctx context.Context) {
	d.calls = d.load.Stop()
	d.screen.heading("7. Deploy two instances of v2, which answers every request with a 500: it gets 5% of them")
	d.screen.item("Config", "%s", config)
	d.screen.columns(d.names())
	d.load, d.shown = harness.StartLoad(d, d.envoy.Request(service, "/")), 0
	deployed := time.Now()
	for range 2 {
		bad := harness.NewBackend(d, service+"-v2").Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusInternalServerError)
		}))
		d.server.Eureka().Register(versioned(bad.Addr, "v2"))
	}
	for ctx.Err() == nil && !strings.Contains(d.server.Get("/api/v1/rollout?service="+service).Body, `"state":"rolled-back"`) {
		if d.showRows(ctx, 1); time.Since(deployed) > harness.Patience {
			d.Fatalf("v2 was not rolled back")
		}
	}
	if ctx.Err() != nil {
		return
	}
	d.rolledBack = fmt.Sprintf("v2 was out %v after it registered", time.Since(deployed).Round(time.Second))
	d.screen.heading("8. Rollcall has compared it with v1, and rolls it back: rollcall rollout status " + service)
	for line := range strings.Lines(harness.Succeed(d, "rollout", "status", service, "--server", d.server.URL)) {
		fmt.Print("   ", line)
	}
	fmt.Println()
	d.shown = len(d.load.Calls())
	d.showRows(ctx, 1)
	calls := d.load.Stop()
	d.rolledBack += fmt.Sprintf(", having failed %d of %d more requests", len(calls.Failed()), len(calls))
}
