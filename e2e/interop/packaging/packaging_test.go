//go:build interop

// Package packaging shows that Rollcall does its main job away from the checkout.
package packaging

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// mainJob sends a request through Envoy to a backend that registers, and then sees it cancel.
func mainJob(t *testing.T, server *harness.Server, sidecar harness.EnvoyOptions) {
	t.Helper()
	server.Command.Dir = t.TempDir()
	server.Start()
	sidecar.XDS = []string{server.XDSAddr}
	envoy := harness.StartEnvoy(t, sidecar)
	backend := harness.StartBackend(t, "orders-1")
	lease := server.Eureka().Register(harness.Instance{App: "orders", Addr: backend.Addr})
	envoy.WaitRoute("orders")
	if got := envoy.Get("orders", "/").Backend(); got != backend.Name {
		t.Errorf("answered by %q, want %q", got, backend.Name)
	}
	lease.Cancel()
	envoy.WaitHosts("orders")
}

func TestInstalledFromAClone(t *testing.T) {
	clone, prefix := t.TempDir(), t.TempDir()
	harness.Must(t, harness.Exec(clone, "git", "clone", "--quiet", "file://"+harness.Root(t), "."))
	harness.Must(t, harness.Exec(clone, "make", "install", "PREFIX="+prefix))
	bootstrap := harness.ReadFile(t, filepath.Join(clone, "envoy-configs", "sidecar.yaml"))
	harness.Must(t, os.RemoveAll(clone))

	server := harness.NewServer(t)
	server.Command.Path = filepath.Join(prefix, "bin", "rollcall")
	mainJob(t, server, harness.EnvoyOptions{Bootstrap: bootstrap})
}

func TestGoInstallFromACloneReportsItsVersion(t *testing.T) {
	clone, bin := t.TempDir(), t.TempDir()
	harness.Must(t, harness.Exec(clone, "git", "clone", "--quiet", "--no-tags", "file://"+harness.Root(t), "."))
	// -buildvcs=auto is Go's default, which GOFLAGS may have changed.
	harness.Must(t, harness.Exec(clone, "env", "GOBIN="+bin, "go", "install", "-buildvcs=auto", "./cmd/rollcall"))
	commit := harness.Run(t, harness.Command{Path: "git", Args: []string{"rev-parse", "HEAD"}, Dir: clone}).Stdout
	for _, argument := range []string{"version", "--version"} {
		harness.Expect(t, harness.Run(t, harness.Command{Path: filepath.Join(bin, "rollcall"), Args: []string{argument}}), 0, " v0.", commit[:12])
	}
}

func TestUnpackedFromTheDebianPackage(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Fatal("the package can be tested only on Linux, with dpkg-deb and systemd-analyze")
	}
	dist, root := t.TempDir(), t.TempDir()
	harness.Must(t, harness.Exec(harness.Root(t), "make", "dist", "DIST="+dist, "TARGETS=linux/"+runtime.GOARCH))
	harness.Must(t, harness.Exec(dist, "sha256sum", "--check", "--strict", "SHA256SUMS"))
	debs, _ := fs.Glob(os.DirFS(dist), "*.deb")
	if len(debs) != 1 {
		t.Fatalf("packages = %v", debs)
	}
	harness.Must(t, harness.Exec(dist, "dpkg-deb", "--extract", debs[0], root))

	unit := harness.ReadFile(t, filepath.Join(root, "usr/lib/systemd/system/rollcall.service"))
	unit = regexp.MustCompile(`/(usr/bin|etc|var/lib)\b`).ReplaceAllString(unit, root+"$0")
	verifyUnit(t, unit)
	harness.Must(t, harness.Exec(root, "systemd-analyze", "security", "--offline=true", "--threshold=20", "usr/lib/systemd/system/rollcall.service"))

	command := strings.Fields(unitValue(t, unit, "ExecStart"))
	server := harness.NewServer(t, command[2:]...)
	server.DataDir, server.Command.Path, server.Command.Env = "", command[0], []string{unitValue(t, unit, "Environment")}
	mainJob(t, server, harness.EnvoyOptions{Bootstrap: harness.ReadFile(t, filepath.Join(root, "usr/share/doc/rollcall/envoy-configs/sidecar.yaml"))})
	_, err := os.Stat(filepath.Join(root, "var/lib/rollcall/registry.db"))
	harness.Must(t, err)

	sidecarUnit := harness.ReadFile(t, filepath.Join(root, "usr/share/doc/rollcall/envoy-sidecar.service"))
	verifyUnit(t, strings.Replace(sidecarUnit, "ExecStart=envoy", "ExecStart="+harness.EnvoyBinary(t), 1))
}

func unitValue(t *testing.T, unit, key string) string {
	t.Helper()
	match := regexp.MustCompile(`(?m)^` + key + `=(.*)$`).FindStringSubmatch(unit)
	if match == nil {
		t.Fatalf("the unit has no %s", key)
	}
	return match[1]
}

// verifyUnit fails on warnings too, which is all that a misspelt key gets.
func verifyUnit(t *testing.T, unit string) {
	t.Helper()
	path := harness.WriteFile(t, "unit.service", unit)
	harness.Must(t, os.Chmod(path, 0o644))
	result := harness.Run(t, harness.Command{Path: "systemd-analyze", Args: []string{"verify", path}})
	if result.Code != 0 || strings.Contains(result.Stderr, "unit.service") {
		t.Errorf("systemd-analyze verify: %+v", result)
	}
}
