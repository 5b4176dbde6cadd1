//go:build interop

// Package nginx tests a real nginx that finds a service through Rollcall's DNS.
package nginx

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// config has the name in a variable, or nginx would ask the system's resolver, and only once.
const config = `
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
  access_log off;
  client_body_temp_path body;
  proxy_temp_path proxy;
  fastcgi_temp_path fastcgi;
  uwsgi_temp_path uwsgi;
  scgi_temp_path scgi;
  add_header X-Tried $upstream_addr;
  server {
    listen %s;
    resolver %s;
    set $orders orders.rollcall.internal;
    location / { proxy_pass http://$orders:%d; }
  }
}
`

func TestNginxFollowsInstances(t *testing.T) {
	dnsAddr, front, port := harness.FreeAddr(t), harness.FreeAddr(t), harness.FreePort(t)
	server := harness.StartServer(t, "--dns-addr", dnsAddr)
	start := func(name, ip string) (*harness.Process, *harness.Lease) {
		backend := harness.NewBackend(t, name)
		backend.Addr = fmt.Sprint(ip, ":", port)
		return backend.Spawn(), server.Eureka().Register(harness.Instance{App: "orders", Addr: backend.Addr, Interval: time.Second, Duration: 4 * time.Second})
	}
	doomed, lease := start("doomed", "127.0.0.2")
	start("survivor", "127.0.0.3")
	nginx := harness.Start(t, harness.Command{
		Path: harness.Root(t, ".tools/debian/usr/sbin/nginx"), // .ci/packages unpacks it
		Args: []string{"-e", "stderr", "-p", t.TempDir(), "-c", harness.WriteFile(t, "nginx.conf", fmt.Sprintf(config, front, dnsAddr, port))},
	})
	request := harness.Request{Method: "GET", URL: "http://" + front}
	answeredBy := func(names ...string) func() error {
		return func() error {
			counts := request.Repeat(20).ByBackend()
			for _, name := range names {
				if counts[name] == 0 {
					return fmt.Errorf("the answers came from %v", counts)
				}
			}
			return nil
		}
	}
	nginx.Await(harness.Patience, answeredBy("doomed", "survivor"))

	load := harness.StartLoad(t, request)
	load.Next(20)
	doomed.Kill()
	lease.Pause()
	// nginx tries the next address after a refusal, so only its list of attempts shows that the dead one has gone.
	harness.Eventually(t, func() error {
		for range 30 {
			if tried := request.Send().Header.Get("X-Tried"); !strings.HasPrefix(tried, "127.0.0.3:") {
				return fmt.Errorf("nginx tried %q", tried)
			}
		}
		return nil
	})
	start("newcomer", "127.0.0.4")
	harness.Eventually(t, answeredBy("survivor", "newcomer"))
	harness.Must(t, load.Stop().OK())
}
