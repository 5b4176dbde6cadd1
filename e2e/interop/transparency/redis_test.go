//go:build interop

package transparency

import (
	"fmt"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

func TestRedisBehindAView(t *testing.T) {
	t.Parallel()
	port := harness.FreePort(t)
	server := harness.NewServer(t).WriteConfig(fmt.Sprintf("views: {canary: {services: {cache: %d}}}\nservices: {cache: {protocol: tcp}}", port)).Start()
	cli := func(port int, args ...string) harness.Result {
		return harness.Run(t, harness.Command{Path: "redis-cli", Args: append([]string{"-h", "127.0.0.1", "-p", fmt.Sprint(port)}, args...)})
	}
	start := func(name string) *harness.Process {
		redis, addr := programs.StartRedis(t)
		_, own := harness.SplitAddr(t, addr)
		harness.Expect(t, cli(own, "set", "name", name), 0, "OK")
		server.Eureka().Register(harness.Instance{App: "cache", Addr: addr})
		return redis
	}
	first := start("first")
	start("second")
	startEnvoy(t, server)

	view := harness.NewEureka(t, server.URL+"/views/canary/eureka/")
	harness.Eventually(t, func() error {
		listed, _, err := harness.List[harness.Listed](view, "apps")
		if err == nil && (len(listed) != 1 || listed[0].Port.Number != port) {
			return fmt.Errorf("the view lists %+v", listed)
		}
		return err
	})
	for _, name := range []string{"first", "second"} {
		harness.Eventually(t, func() error {
			result := cli(port, "get", "name")
			harness.Expect(t, result, 0)
			return result.Ended(0, name)
		})
	}
	first.Kill() // its lease goes on
	for range 20 {
		harness.Expect(t, cli(port, "get", "name"), 0, "second")
	}
}
