//go:build interop

package guides

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// interpreter runs each script that the pipe names, and stops its jobs once the pipe closes. It is a subshell, so
// that it still does so if the test is killed. A repeated signal skips an agent's wait for callers.
const interpreter = `(
	set -o pipefail
	while read -r script <&3; do
		trap 'failed=$?' ERR
		failed=0
		. "$script" > "$script.out" 2>&1 3<&-
		echo $failed > "$script.code"
	done 3< "$1"
	while kill $(jobs -rp) 2> /dev/null; do sleep 0.1; done
); exit`

var (
	port         = regexp.MustCompile(`\b(8\d{3}|15\d{3}|18\d{3})\b`)
	startSidecar = regexp.MustCompile(`rollcall (sidecar|agent --sidecar)((?:\\\n|.)*)`)
	jobNotice    = regexp.MustCompile(`(?m)^.*: line \d+: +\d+ (Killed|Terminated).*\n`)
)

// shell is a reader's terminal: one bash in an empty directory, with rollcall and envoy on its path.
type shell struct {
	t       *testing.T
	bash    *harness.Process
	pipe    *os.File
	home    string
	scripts string
	ran     int
	ports   map[string]string
}

func newShell(t *testing.T) *shell {
	s := &shell{t: t, home: t.TempDir(), scripts: t.TempDir(), ports: map[string]string{}}
	bin, pipe := t.TempDir(), filepath.Join(s.scripts, "pipe")
	harness.Must(t, os.Symlink(harness.Binary(t), filepath.Join(bin, "rollcall")))
	harness.Must(t, os.Symlink(harness.EnvoyBinary(t), filepath.Join(bin, "envoy")))
	harness.Must(t, syscall.Mkfifo(pipe, 0o600))
	var err error
	s.pipe, err = os.OpenFile(pipe, os.O_RDWR, 0)
	harness.Must(t, err)

	s.bash = harness.Start(t, harness.Command{
		Name: "bash", Path: "bash", Args: []string{"-c", interpreter, "bash", pipe}, Dir: s.home,
		Env: []string{
			"PATH=" + bin + ":" + os.Getenv("PATH"),
			"XDG_STATE_HOME=" + t.TempDir(),
			"http_proxy=", "HTTP_PROXY=", "https_proxy=", "HTTPS_PROXY=", "no_proxy=", "NO_PROXY=",
			s.withFreePorts("ROLLCALL_EUREKA_ADDR=127.0.0.1:8761"),
			s.withFreePorts("ROLLCALL_XDS_ADDR=127.0.0.1:18000"),
			s.withFreePorts("ROLLCALL_SERVER=http://127.0.0.1:8761"),
		},
	})
	t.Cleanup(s.close)
	return s
}

func (s *shell) close() {
	harness.Must(s.t, s.pipe.Close())
	s.bash.Wait()
	if s.t.Failed() {
		logs, _ := filepath.Glob(filepath.Join(s.home, "*.log")) // the pattern is valid
		for _, log := range logs {
			text := harness.ReadFile(s.t, log)
			s.t.Logf("the end of %s:\n%s", filepath.Base(log), text[max(0, len(text)-2000):])
		}
	}
}

// run returns what commands printed, and the exit code of the last one that failed.
func (s *shell) run(commands string) (output string, code int) {
	s.t.Helper()
	s.ran++
	script := filepath.Join(s.scripts, strconv.Itoa(s.ran))
	harness.Must(s.t, os.WriteFile(script, []byte(s.withFreePorts(s.withSidecarPorts(commands))), 0o600))
	_, err := fmt.Fprintln(s.pipe, script)
	harness.Must(s.t, err)
	s.bash.Await(harness.Patience, func() error {
		text, _ := os.ReadFile(script + ".code") // it is empty or missing until they end
		if code, err = strconv.Atoi(strings.TrimSpace(string(text))); err != nil {
			return fmt.Errorf("this has not ended:\n%s", commands)
		}
		return nil
	})
	return jobNotice.ReplaceAllString(harness.ReadFile(s.t, script+".out"), ""), code
}

func (s *shell) save(name, text string) {
	path := filepath.Join(s.home, name)
	harness.Must(s.t, os.WriteFile(path+".new", []byte(s.withFreePorts(text)), 0o600))
	harness.Must(s.t, os.Rename(path+".new", path))
}

func (s *shell) withFreePorts(text string) string {
	return port.ReplaceAllStringFunc(text, func(documented string) string {
		if s.ports[documented] == "" {
			s.ports[documented] = strconv.Itoa(harness.FreePort(s.t))
		}
		return s.ports[documented]
	})
}

// withSidecarPorts spells out the ports that a sidecar would choose itself, since no variable sets them.
func (s *shell) withSidecarPorts(commands string) string {
	return startSidecar.ReplaceAllStringFunc(commands, func(command string) string {
		match := startSidecar.FindStringSubmatch(command)
		flags := fmt.Sprintf(" --admin-port %d", harness.FreePort(s.t))
		if !strings.Contains(command, "--xds-addr") {
			flags += " --xds-addr 127.0.0.1:18000"
		}
		if strings.Contains(command, " -- ") {
			flags += " --listen " + harness.FreeAddr(s.t)
		} else {
			flags += " --listen 127.0.0.1:15001"
		}
		return "rollcall " + match[1] + flags + match[2]
	})
}
