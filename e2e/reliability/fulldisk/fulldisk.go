// Package fulldisk holds what a server must do once its disk is full, however a test fills it.
package fulldisk

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// Check takes a running server, and a function that leaves it no more room on its disk.
func Check(t harness.T, server *harness.Server, fill func()) {
	eureka := server.Eureka()
	register := func(id string, padding int) harness.Instance {
		instance := harness.Instance{
			App: "orders", ID: id, Addr: harness.FreeAddr(t), Metadata: map[string]string{"padding": strings.Repeat("x", padding)},
		}
		harness.Must(t, eureka.Post(instance).OK())
		return instance
	}
	drained, cancelled := register("drained", 0), register("cancelled", 0)
	fill()

	// The reserve takes new instances at first.
	want := map[string]string{drained.ID: "OUT_OF_SERVICE", cancelled.ID: harness.Absent}
	for n := range 50 {
		want[register(fmt.Sprint("early-", n), 0).ID] = "UP"
	}
	harness.Must(t, harness.Contains(server.Get("/metrics").Body, "rollcall_store_healthy 1"))

	// Once it is nearly used up, they are kept in memory, and what is left goes to drains and cancels.
	var late harness.Instance
	for n := range 600 {
		late = register(fmt.Sprint("flood-", n), 8000)
	}
	server.WaitLog("the store is using its reserve")
	server.WaitLog("the store is failing")
	want[late.ID] = "OUT_OF_SERVICE"
	for _, instance := range []harness.Instance{drained, late} {
		harness.Must(t, eureka.Do(http.MethodPut, instance.Path()+"/status?value=OUT_OF_SERVICE", "").OK())
	}
	harness.Must(t, eureka.Do(http.MethodDelete, cancelled.Path(), "").OK())

	if code := server.Stop(); code != 1 {
		t.Errorf("a stop that lost registrations exited with %d", code)
	}
	server.WaitLog("were never stored, and are lost")
	server.Args = append(server.Args, "--warm-up=0")
	listed, err := server.Start().Eureka().Instances()
	harness.Must(t, err)
	for id, status := range want {
		if listed[id].Status != status {
			t.Errorf("after a restart %s has status %q, want %q", id, listed[id].Status, status)
		}
	}
}
