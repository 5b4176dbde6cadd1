//go:build interop

// Package callers_test runs the examples of docs/guides/call-a-service.md under `rollcall sidecar`, and kills an
// instance while each runs.
package callers_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

const guide = "guides/call-a-service.md"

func TestTheGuidesExamples(t *testing.T) {
	m := startMesh(t)
	python, node := installPython(t), installNode(t)
	for _, client := range []struct{ name, language, text, file, runner string }{
		{"curl", "sh", "curl", "call.sh", "sh -e"},
		{"requests", "python", "requests", "call.py", python},
		{"httpx", "python", "httpx", "call.py", python},
		{"fetch", "js", "fetch", "call.mjs", node + "/node_modules/.bin/node"},
		{"axios", "js", "axios", "call.mjs", node + "/node_modules/.bin/node"},
		{"Go", "go", "http.Get", "call.go", "go run"},
		{"HttpClient", "java", "HttpClient", "Call.java", "java -XX:TieredStopAtLevel=1"},
		{"HttpURLConnection", "java", "openConnection", "Call.java", "java -XX:TieredStopAtLevel=1"},
	} {
		t.Run(client.name, func(t *testing.T) {
			file := harness.WriteFile(t, client.file, harness.DocExample(t, guide, client.language, client.text))
			harness.Must(t, os.Symlink(filepath.Join(node, "node_modules"), filepath.Join(filepath.Dir(file), "node_modules")))
			m.callWhileAnInstanceDies(t, client.runner+" "+file)
		})
	}

	t.Run("Redis", func(t *testing.T) {
		start := func(name string) (*harness.Process, string) {
			redis, addr := programs.StartRedis(t)
			m.run(t, fmt.Sprintf("redis-cli -u redis://%s set greeting %s", addr, name))
			return redis, addr
		}
		m.connectWhileAnInstanceDies(t, "cache", "redis-cli", start, func(cli string) string {
			return "(echo client id; sleep 3; echo client id) | " + strings.TrimSuffix(cli, "get greeting")
		})
	})
	t.Run("PostgreSQL", func(t *testing.T) {
		start := func(name string) (*harness.Process, string) { return programs.StartPostgres(t, name) }
		m.connectWhileAnInstanceDies(t, "db", "psql", start, func(cli string) string {
			return "(echo 'select pg_backend_pid();'; sleep 3; echo 'select pg_backend_pid();') | " + strings.TrimSuffix(cli, "c 'show cluster_name'")
		})
	})
}

// callWhileAnInstanceDies kills one instance while the other holds the client's request, so that none is in flight
// at the one that dies. Its lease goes on.
func (m mesh) callWhileAnInstanceDies(t *testing.T, command string) {
	victim := harness.NewBackend(t, "victim")
	process := victim.Spawn()
	var answeredSince atomic.Int32
	kill := sync.OnceValue(process.Kill)
	survivor := harness.NewBackend(t, "survivor").Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if len(victim.Received()) > 0 {
			kill()
			answeredSince.Add(1)
		}
		fmt.Fprint(w, "survivor")
	}))
	m.register(t, "orders", victim.Addr, survivor.Addr)

	output := m.run(t, command)
	before, rest := strings.Count(output, "victim"), strings.Count(output, "survivor")
	if before == 0 || before+rest != 50 || answeredSince.Load() < 10 {
		t.Errorf("want 50 answers, from both instances and at least 10 after the kill; got %d after it, and:\n%s", answeredSince.Load(), output)
	}
}

// connectWhileAnInstanceDies takes a client whose example prints the instance's name. pause turns that example into
// one that prints its connection's id, sits idle for longer than the policy's timeouts, and prints the id again.
func (m mesh) connectWhileAnInstanceDies(t *testing.T, service, client string, start func(name string) (*harness.Process, string), pause func(string) string) {
	example := strings.TrimSpace(m.ports.Replace(harness.DocExample(t, guide, "sh", client)))
	victim, victimAddr := start("victim")
	_, survivorAddr := start("survivor")
	m.register(t, service, victimAddr, survivorAddr)
	for _, name := range []string{"victim", "survivor"} {
		harness.Eventually(t, func() error { return harness.Contains(m.run(t, example), name) })
	}
	if ids := strings.Fields(m.run(t, pause(example))); len(ids) != 2 || ids[0] != ids[1] {
		t.Errorf("an idle connection did not last: %q", ids)
	}
	victim.Kill()
	answers := strings.Fields(m.run(t, strings.Repeat(example+"\n", 20)))
	if !slices.Equal(answers, slices.Repeat([]string{"survivor"}, 20)) {
		t.Errorf("after the kill, 20 connections got %q", answers)
	}
}

func TestTheGuidesPoliciesAreValid(t *testing.T) {
	for _, text := range []string{"passthrough", "endpoints"} {
		harness.Succeed(t, "check", harness.WriteFile(t, "policy.yaml", harness.DocExample(t, guide, "yaml", text)))
	}
}
