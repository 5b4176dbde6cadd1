package mainjob

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestShutdownIsGraceful(t *testing.T) {
	inMesh(t, func(t *testing.T, m mesh) {
		a, _ := m.add(t, "orders", "a")
		m.expectTraffic(t, "orders", a)
		load := harness.StartLoad(t, m.envoy.Request("orders", "/"))
		b := harness.StartBackend(t, "b")
		finishRegistration := beginRegistration(t, m.server, harness.Instance{App: "orders", Addr: b.Addr})

		m.server.Signal(syscall.SIGTERM)
		harness.Eventually(t, func() error {
			if harness.Listening(m.server.EurekaAddr) == nil {
				return errors.New("the server still accepts connections")
			}
			return nil
		})
		if status := finishRegistration(); status != http.StatusNoContent {
			t.Errorf("the registration in progress got status %d", status)
		}
		if code := m.server.Wait(); code != 0 {
			t.Errorf("exit code %d", code)
		}
		harness.Must(t, load.Next(20).OK())

		m.server.Start()
		c, _ := m.add(t, "orders", "c")
		m.expectTraffic(t, "orders", a, b, c)
		harness.Must(t, load.Stop().OK())
	})
}

// beginRegistration leaves the server waiting for a request's body.
func beginRegistration(t *testing.T, server *harness.Server, instance harness.Instance) (finish func() int) {
	t.Helper()
	conn, err := net.Dial("tcp", server.EurekaAddr)
	harness.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	harness.Must(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	replies := bufio.NewReader(conn)
	exchange := func(text string) int {
		t.Helper()
		_, err := conn.Write([]byte(text))
		harness.Must(t, err)
		response, err := http.ReadResponse(replies, nil)
		harness.Must(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	body := instance.JSON(t)
	head := fmt.Sprintf("POST /eureka/%s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\nExpect: 100-continue\r\n\r\n",
		instance.AppPath(), server.EurekaAddr, len(body))
	if status := exchange(head); status != http.StatusContinue {
		t.Fatalf("got status %d, want 100", status)
	}
	return func() int { return exchange(body) }
}

func TestLogIsJSONWhenNotOnATerminal(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	server.Signal(syscall.SIGINT)
	if code := server.Wait(); code != 0 {
		t.Errorf("exit code %d after an interrupt", code)
	}
	log := server.Log()
	for line := range strings.Lines(log) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
	if !strings.Contains(log, server.EurekaAddr) || !strings.Contains(log, server.XDSAddr) {
		t.Error("the log does not say where the server listens")
	}
}

func TestServeSaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	busy := harness.StartBackend(t, "busy").Addr
	for name, test := range map[string]struct{ args, want []string }{
		"busy Eureka port": {[]string{"--eureka-addr", busy}, []string{busy, "in use", "--eureka-addr"}},
		"busy xDS port":    {[]string{"--xds-addr", busy}, []string{busy, "in use", "--xds-addr"}},
		"unknown flag":     {[]string{"--eureka-port", "8761"}, []string{"unknown flag", "--eureka-port"}},
		"no port":          {[]string{"--xds-addr", "127.0.0.1"}, []string{"xds", "127.0.0.1", "port"}},
		"port too large":   {[]string{"--eureka-addr", "127.0.0.1:87610"}, []string{"eureka", "87610"}},
		"not a boolean":    {[]string{"--self-preservation=maybe"}, []string{"self-preservation", "maybe"}},
		"stray argument":   {[]string{"--self-preservation", "false"}, []string{"false"}},
		"missing config":   {[]string{"--config", "absent.yaml"}, []string{"absent.yaml", "no such file"}},
	} {
		t.Run(name, func(t *testing.T) {
			server := harness.NewServer(t, test.args...).Launch()
			if server.Wait() == 0 {
				t.Error("exit code 0")
			}
			for _, want := range test.want {
				if !strings.Contains(strings.ToLower(server.Log()), want) {
					t.Errorf("the error does not mention %q", want)
				}
			}
			if strings.Contains(server.Log(), "goroutine ") {
				t.Error("the error is a stack trace")
			}
		})
	}
}

func TestAHangupAndAMisspeltVariableAreLoggedAndHarmless(t *testing.T) {
	server := harness.NewServer(t)
	server.Command.Env = append(server.Command.Env, "ROLLCALL_SELF_PRESERVATIONN=false")
	server.Start().WaitLog("ROLLCALL_SELF_PRESERVATIONN is not a setting")
	server.Signal(syscall.SIGHUP)
	server.WaitLog("ignored SIGHUP")
	if code := server.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}
