package agent

import (
	"fmt"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// Of the loopback addresses, macOS has only 127.0.0.1.
func TestFlagsDescribeTheInstance(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	backend := harness.NewBackend(t, "backend")
	backend.Addr = fmt.Sprint("127.0.0.2:", harness.FreePort(t))
	harness.Start(t, agentFor(t, server.EurekaURL(), backend.Addr,
		"--ip", "127.0.0.2", "--hostname", "localhost", "--vip", "orders,orders-v2", "--zone", "east", "--metadata", "tags=a=1,b=2"))
	waitStatus(t, server, backend.Addr, "STARTING")

	instances, err := server.Eureka().Instances()
	harness.Must(t, err)
	got := instances[backend.Addr]
	if got.IPAddr != "127.0.0.2" || got.HostName != "localhost" || got.VIP != "orders,orders-v2" ||
		got.Metadata["zone"] != "east" || got.Metadata["tags"] != "a=1,b=2" {
		t.Errorf("registered %+v", got)
	}
}
