//go:build interop

// Package disk_test runs the built binary on a real file system that fills up. It needs Linux's user namespaces.
package disk_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/reliability/fulldisk"
)

const diskSize = 8 << 20

// smallDisk mounts a file system in a namespace of its own, which goes when the test ends.
func smallDisk(t *testing.T) string {
	dir := t.TempDir()
	holder := harness.Start(t, harness.Command{Path: "unshare", Args: []string{
		"--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size="$1" tmpfs "$0" && echo mounted && exec sleep 1000`,
		dir, fmt.Sprint(diskSize),
	}})
	holder.WaitLog("mounted")
	return fmt.Sprintf("/proc/%d/root%s", holder.PID(), dir)
}

func TestAnotherProgramFillsTheDisk(t *testing.T) {
	server := harness.NewServer(t)
	server.DataDir = smallDisk(t)
	fulldisk.Check(t, server.Start(), func() {
		if err := os.WriteFile(filepath.Join(server.DataDir, "log"), make([]byte, diskSize), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("the disk did not fill: %v", err)
		}
	})
}
