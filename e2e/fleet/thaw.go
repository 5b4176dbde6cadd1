package fleet

import (
	"net/http"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// AThawUndoesNothing has writes time out at a frozen node, succeed at another, and be reversed there.
func AThawUndoesNothing(t harness.T, f Fleet) {
	t.Helper()
	f.Start()
	const drain, drained = "/status?value=OUT_OF_SERVICE", "OUT_OF_SERVICE"
	frozen, awake := f.Nodes[0], f.Nodes[1].Eureka()
	instance := func(id string) harness.Instance {
		return harness.Instance{App: "orders", ID: id, Addr: harness.FreeAddr(t)}
	}
	cancelled, restarted, serviced := instance("cancelled"), instance("restarted"), instance("serviced")
	harness.Must(t, awake.Post(restarted).OK())
	harness.Must(t, awake.Post(serviced).OK())
	harness.Eventually(t, func() error { return f.HaveStatus(serviced.ID, "UP") })

	frozen.Freeze()
	impatient := frozen.Eureka()
	impatient.Client = &http.Client{Timeout: 500 * time.Millisecond}
	for _, reply := range []harness.Reply{
		impatient.Post(cancelled),
		impatient.Do(http.MethodDelete, restarted.Path(), ""),
		impatient.Do(http.MethodDelete, serviced.Path()+"/status", "{}"),
	} {
		if reply.Err == nil {
			t.Fatalf("a frozen node answered %d", reply.Status)
		}
	}
	harness.Must(t, awake.Post(cancelled).OK())
	harness.Must(t, awake.Do(http.MethodDelete, cancelled.Path(), "").OK())
	harness.Must(t, awake.Post(restarted).OK())
	harness.Must(t, awake.Do(http.MethodPut, serviced.Path()+drain, "").OK())

	frozen.Resume()
	// A caller that is still there is served.
	harness.Must(t, frozen.Eureka().Post(instance("patient")).OK())
	for id, status := range map[string]string{"patient": "UP", cancelled.ID: harness.Absent, restarted.ID: "UP", serviced.ID: drained} {
		harness.Eventually(t, func() error { return f.HaveStatus(id, status) })
		harness.Consistently(t, 250*time.Millisecond, func() error { return f.HaveStatus(id, status) })
	}
}
