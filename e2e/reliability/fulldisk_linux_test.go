package reliability_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/reliability/fulldisk"
)

// limitFiles has the kernel refuse the server's writes past a size, as a full disk would. It needs no privilege.
func (m *mesh) limitFiles(size uint64) (lift func()) {
	var before unix.Rlimit
	harness.Must(m.t, unix.Prlimit(m.server.PID(), unix.RLIMIT_FSIZE, nil, &before))
	harness.Must(m.t, unix.Prlimit(m.server.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: before.Max}, nil))
	return func() { harness.Must(m.t, unix.Prlimit(m.server.PID(), unix.RLIMIT_FSIZE, &before, nil)) }
}

func TestAFullDiskStillTakesDrainsAndCancels(t *testing.T) {
	t.Parallel()
	m := &mesh{t: t, server: harness.StartServer(t)}
	fulldisk.Check(t, m.server, func() {
		info, err := os.Stat(filepath.Join(m.server.DataDir, "registry.db"))
		harness.Must(t, err)
		m.limitFiles(uint64(info.Size()))
	})
}

func TestADiskThatTakesNoWrite(t *testing.T) {
	m := startMesh(t)
	leases := m.add("orders", 3)
	defer m.load("orders")()
	lift := m.limitFiles(0)
	const fillers = 10
	for n := range fillers {
		harness.Must(t, m.eureka.Post(harness.Instance{
			App: "filler", ID: fmt.Sprint(n), Addr: "127.0.0.1:1", Status: "DOWN",
			Metadata: map[string]string{"padding": strings.Repeat("x", 3000)},
		}).OK())
	}
	m.server.Await(harness.Patience, func() error { return harness.Contains(m.server.Get("/metrics").Body, "rollcall_store_healthy 0") })

	// What clients would send again is served from memory.
	leases[0].Cancel()
	m.services["orders"] = leases[1:]
	m.add("orders", 1)
	refused := leases[1]
	for _, path := range []string{"/status?value=OUT_OF_SERVICE", "/metadata?refused=yes"} {
		reply := m.eureka.Do(http.MethodPut, refused.Path()+path, "")
		if reply.Status < http.StatusInternalServerError || !strings.Contains(reply.Body, "could not be stored") {
			t.Errorf("PUT %s got %+v, want a refusal that says why", path, reply)
		}
	}
	harness.Must(t, m.routed())

	lift()
	m.server.WaitLog("the store has recovered")
	harness.Must(t, m.eureka.Do(http.MethodPut, leases[2].Path()+"/metadata?accepted=yes", "").OK())
	m.server.Kill()
	m.server.Launch().WaitHealthy()
	listed := m.listed()
	if len(listed) != fillers+3 || listed[leases[2].ID].Metadata["accepted"] != "yes" {
		t.Errorf("restored %d instances, want %d; the edited one is %+v", len(listed), fillers+3, listed[leases[2].ID])
	}
	if got := listed[refused.ID]; got.Status != "UP" || got.Metadata["refused"] != "" {
		t.Errorf("a refused change surfaced: %+v", got)
	}
	m.wantNoLeaseLost()
}
