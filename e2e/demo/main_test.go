package main

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const runDemo = "RUN_DEMO"

func TestMain(m *testing.M) {
	if os.Getenv(runDemo) != "" {
		main()
		return
	}
	m.Run()
}

// startDemo runs the demo as a process. Its check is that nothing is left over.
func startDemo(t *testing.T) (demo *harness.Process, expectCleanExit func()) {
	t.Parallel()
	self, err := os.Executable()
	harness.Must(t, err)
	temp := t.TempDir()
	demo = harness.Start(t, harness.Command{Path: self, Env: []string{
		runDemo + "=1", "TMPDIR=" + temp, "ROLLCALL_BIN=" + harness.Binary(t), "ENVOY=" + harness.EnvoyBinary(t),
	}})
	return demo, func() {
		t.Helper()
		if code := demo.Wait(); code != 0 {
			t.Errorf("exit code %d", code)
		}
		if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
			t.Errorf("temporary files left: %v, %v", left, err)
		}
	}
}

func TestDemoTellsTheStory(t *testing.T) {
	demo, expectCleanExit := startDemo(t)
	expectCleanExit()

	for what, pattern := range map[string]string{
		"three backends answering":         `(?m)^( +[1-9]\d* ■*){3} +0 +3$`,
		"a frozen one avoided":             `(?m)^( +[1-9]\d* ■+){2} +0 +0 +3$`,
		"how few requests the freeze held": `[1-4] of them waited for orders-3`,
		"a dead one still registered":      `(?m)^ +[1-9]\d* ■+ +0 +[1-9]\d* ■+ +0 +3$`,
		"two endpoints after eviction":     `(?m)^ +[1-9]\d* ■+ +0 +[1-9]\d* ■+ +0 +2$`,
		"the time the eviction took":       `orders-2 left Envoy [\d.]+s after the kill`,
		"a bad version rolled back":        `orders v2: rolled back\s+v2 failed [1-9]`,
		"how few requests it failed":       `having failed (1?\d|2[0-4]) of`,
		"that it has cleaned everything":   `cleaned up`,
	} {
		if !regexp.MustCompile(pattern).MatchString(demo.Log()) {
			t.Errorf("the demo does not show %s", what)
		}
	}
	counts := regexp.MustCompile(`[1-9]\d* sent, (\d+) failed`).FindStringSubmatch(demo.Log())
	if counts == nil {
		t.Fatal("the demo does not count failed requests")
	}
	// Each of the load's four callers can have one request in progress at the kill.
	if failed, _ := strconv.Atoi(counts[1]); failed > 4 {
		t.Errorf("%d requests failed", failed)
	}
}

func TestInterruptedDemoCleansUp(t *testing.T) {
	demo, expectCleanExit := startDemo(t)
	demo.WaitLog("■")
	demo.Signal(syscall.SIGINT)
	expectCleanExit()

	if strings.Contains(demo.Log(), "Result") {
		t.Error("the demo ran to its end")
	}
	addrs := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindAllString(demo.Log(), -1)
	if len(addrs) != 6 {
		t.Errorf("the demo printed the addresses %v, want Rollcall's two, Envoy's and three backends'", addrs)
	}
	for _, addr := range addrs {
		if harness.Listening(addr) == nil {
			t.Errorf("%s is still listening", addr)
		}
	}
}
