//go:build interop

package programs

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// The programs in this file do not register themselves.

// NewSpringWeb picks the port of a Spring Boot application on Tomcat, but does not start it. See spring/web.
func NewSpringWeb(t harness.T, properties ...string) *SpringApp {
	t.Helper()
	const main = "interop.Web"
	project := Spring2025.project(t, main, []string{"service"}, "web") // later releases send relative redirects
	project.Training = training(t, main)
	return &SpringApp{
		Addr:       harness.FreeAddr(t),
		Properties: append([]string{"eureka.client.enabled=false"}, properties...),
		t:          t,
		java:       BuildJava(t, project),
		readyLog:   "Started Web",
	}
}

// StartGunicorn starts a threaded gunicorn that echoes bodies, and returns its address.
func StartGunicorn(t harness.T) string {
	t.Helper()
	addr, dir := harness.FreeAddr(t), source(t, "gunicorn")
	harness.Start(t, harness.Command{
		Name: "gunicorn",
		Path: BuildPython(t, "gunicorn", dir),
		Args: []string{"-B", "-m", "gunicorn", "--bind", addr, "--threads", "4", "--no-control-socket", "app"},
		Dir:  dir,
	}).Await(harness.Patience, func() error { return harness.Listening(addr) })
	return addr
}

// StartRedis starts a Redis that stores nothing, and returns it with its address.
func StartRedis(t harness.T) (*harness.Process, string) {
	t.Helper()
	// Debian's redis-server package adds only a system service, and this link to a program of redis-tools.
	program, err := exec.LookPath("redis-check-rdb")
	if err != nil {
		t.Fatalf("%v; .ci/packages installs it", err)
	}
	addr, dir := harness.FreeAddr(t), t.TempDir()
	link := filepath.Join(dir, "redis-server")
	harness.Must(t, os.Symlink(program, link))
	ip, port := harness.SplitAddr(t, addr)
	redis := harness.Start(t, harness.Command{Path: link, Args: []string{"--bind", ip, "--port", fmt.Sprint(port), "--save", ""}, Dir: dir})
	redis.Await(harness.Patience, func() error { return harness.Listening(addr) })
	return redis, addr
}
