package reliability_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestABadDirectoryIsRefusedAndLeftUntouched(t *testing.T) {
	t.Parallel()
	for message, spoil := range map[string]func(t *testing.T, server *harness.Server, path string){
		"damaged": func(t *testing.T, _ *harness.Server, path string) {
			spoilt := strings.ReplaceAll(harness.ReadFile(t, path), "ORDERS", "BORDER")
			harness.Must(t, os.WriteFile(path, []byte(spoilt), 0o600))
		},
		"newer release": func(t *testing.T, _ *harness.Server, path string) {
			db, err := bolt.Open(path, 0o600, nil)
			harness.Must(t, err)
			err = db.Update(func(tx *bolt.Tx) error { return tx.Bucket([]byte("meta")).Put([]byte("format"), []byte("999")) })
			harness.Must(t, errors.Join(err, db.Close()))
		},
		"views.json was written by a newer release": func(t *testing.T, server *harness.Server, _ string) {
			harness.Must(t, os.WriteFile(filepath.Join(server.DataDir, "views.json"), []byte(`{"format":2,"views":{}}`), 0o600))
		},
		"in use": func(_ *testing.T, server *harness.Server, _ string) { server.Start().Freeze() },
	} {
		t.Run(message, func(t *testing.T) {
			server := harness.StartServer(t)
			harness.Must(t, server.Eureka().Post(harness.Instance{App: "orders", Addr: harness.FreeAddr(t)}).OK())
			if code := server.Stop(); code != 0 {
				t.Fatalf("exit code %d", code)
			}
			path := filepath.Join(server.DataDir, "registry.db")
			spoil(t, server, path)
			before := harness.ReadFile(t, path)

			result := harness.Rollcall(t, "serve", "--data-dir", server.DataDir, "--eureka-addr", harness.FreeAddr(t), "--xds-addr", harness.FreeAddr(t))
			// The directory is named after the test, so the message is looked for apart from it.
			rest := strings.ReplaceAll(result.Stderr, server.DataDir, "")
			if result.Code != 1 || rest == result.Stderr || !strings.Contains(rest, message) {
				t.Errorf("got %+v, want exit code 1, the directory and %q", result, message)
			}
			if harness.ReadFile(t, path) != before {
				t.Error("the file was changed")
			}
		})
	}
}

func TestADamagedHeaderLosesNoDrain(t *testing.T) {
	t.Parallel()
	const warning, checksumAt = "headers was damaged", 72
	server := harness.StartServer(t)
	path := filepath.Join(server.DataDir, "registry.db")
	// Each round damages the other header, which would be fatal if the last had not been mended.
	for round, offset := range []int{checksumAt, os.Getpagesize() + checksumAt, 0, os.Getpagesize() + 8} {
		instance := harness.Instance{App: "orders", ID: fmt.Sprint("orders-", round), Addr: harness.FreeAddr(t)}
		harness.Must(t, server.Eureka().Post(instance).OK())
		harness.Succeed(t, "drain", instance.ID, "--server", server.URL)
		server.Kill()
		content := []byte(harness.ReadFile(t, path))
		content[offset] ^= 1
		harness.Must(t, os.WriteFile(path, content, 0o600))
		server.Start()
		harness.Must(t, server.Eureka().HasStatus(instance.ID, "OUT_OF_SERVICE"))
		if got := strings.Count(server.Log(), warning); got != round+1 {
			t.Fatalf("%d damaged headers were logged %d times", round+1, got)
		}
	}
	if server.Restart(); strings.Count(server.Log(), warning) != 4 {
		t.Error("a sound file was logged as damaged")
	}
}

func TestTheDefaultDirectoryIsTheUsersStateDirectory(t *testing.T) {
	t.Parallel()
	home, state := t.TempDir(), t.TempDir()
	for variable, want := range map[string]string{"": filepath.Join(home, ".local", "state"), state: state} {
		server := harness.NewServer(t)
		server.DataDir, server.Command.Env = "", []string{"HOME=" + home, "XDG_STATE_HOME=" + variable}
		server.Start()
		info, err := os.Stat(filepath.Join(want, "rollcall", "registry.db"))
		harness.Must(t, err)
		if info.Mode().Perm() != 0o600 {
			t.Errorf("the store's mode is %v", info.Mode())
		}
	}
}
