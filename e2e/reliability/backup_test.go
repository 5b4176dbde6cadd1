package reliability_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/fleet"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const drained = "OUT_OF_SERVICE"

// startCluster starts the nodes of a mode, with nothing stored.
func startCluster(t *testing.T, mode string) fleet.Fleet {
	f := fleet.Fleet{Nodes: []*harness.Server{harness.NewServer(t, "--warm-up=0")}}
	if mode != "store" {
		f.Nodes = append(f.Nodes, harness.NewServer(t, "--warm-up=0"))
		shared := []string{"--peer", f.Nodes[0].EurekaURL(), "--peer", f.Nodes[1].EurekaURL()}
		if mode == "etcd" {
			shared = []string{"--etcd", harness.StartEtcd(t).URL}
			f.Nodes[0].DataDir, f.Nodes[1].DataDir = "", ""
		}
		for _, node := range f.Nodes {
			node.Args = append(node.Args, shared...)
		}
	}
	f.Start()
	return f
}

func orders(t *testing.T, id string) harness.Instance {
	return harness.Instance{App: "orders", ID: id, Addr: harness.FreeAddr(t), Interval: time.Minute, Duration: time.Hour}
}

func TestABackupRestoresIntoANewCluster(t *testing.T) {
	for _, mode := range []string{"store", "peers", "etcd"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			old, path := startCluster(t, mode), filepath.Join(t.TempDir(), "backup")
			write := func(f fleet.Fleet, method string, instance harness.Instance, suffix string) {
				t.Helper()
				harness.Must(t, f.Nodes[0].Eureka().Do(method, instance.Path()+suffix, "").OK())
			}
			edited, back, undrained, cancelled, dead := orders(t, "edited"), orders(t, "back"), orders(t, "undrained"), orders(t, "cancelled"), orders(t, "dead")
			dead.Interval, dead.Duration = interval, duration
			for _, instance := range []harness.Instance{edited, back, undrained, cancelled, dead} {
				harness.Must(t, old.Nodes[0].Eureka().Post(instance).OK())
				write(old, http.MethodPut, instance, "/status?value="+drained)
			}
			write(old, http.MethodPut, edited, "/metadata?owner=Zo%C3%AB")
			harness.Expect(t, harness.Rollcall(t, "backup", path, "--server", old.Nodes[0].URL), 0, "Saved 5 instances")
			if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
				t.Errorf("the backup is %v: %v", info, err)
			}

			// Before the restore, some instances find the new cluster and are written to, and one stays dead.
			fresh := startCluster(t, mode)
			for _, instance := range []harness.Instance{back, undrained, cancelled} {
				harness.Must(t, fresh.Nodes[0].Eureka().Post(instance).OK())
			}
			write(fresh, http.MethodDelete, undrained, "/status")
			write(fresh, http.MethodDelete, cancelled, "")
			harness.Eventually(t, func() error { return old.HaveStatus(dead.ID, harness.Absent) })
			restore := func() harness.Result { return harness.Rollcall(t, "restore", path, "--server", fresh.Nodes[0].URL) }
			harness.Expect(t, restore(), 0, "Restored 2 instances", "Restored 1 override", "Skipped 2 instances")
			harness.Expect(t, restore(), 0, "Restored 0 instances", "Skipped 5 instances")

			holds := func() error {
				for id, status := range map[string]string{"edited": drained, "back": drained, "undrained": "UP", "cancelled": harness.Absent, "dead": harness.Absent} {
					if err := fresh.HaveStatus(id, status); err != nil {
						return err
					}
				}
				return harness.Contains(fresh.Nodes[len(fresh.Nodes)-1].Eureka().Do(http.MethodGet, edited.Path(), "").Body, "Zoë")
			}
			harness.Eventually(t, holds)
			for _, node := range fresh.Nodes {
				node.Kill()
			}
			fresh.Start()
			harness.Eventually(t, holds)
			fresh.Eureka(t, len(fresh.Nodes)-1).Register(dead)
			harness.Eventually(t, func() error { return fresh.HaveStatus(dead.ID, drained) })
		})
	}
}

func TestALargeBackupIsRestoredInPartsOrRefusedWhole(t *testing.T) {
	t.Parallel()
	const instances = 400
	source, target, path := harness.StartServer(t), harness.StartServer(t), filepath.Join(t.TempDir(), "backup")
	for n := range instances {
		instance := orders(t, fmt.Sprint(n))
		instance.Metadata = map[string]string{"padding": strings.Repeat("x", 8000)}
		harness.Must(t, source.Eureka().Post(instance).OK())
	}
	harness.Succeed(t, "backup", path, "--server", source.URL)
	good := harness.ReadFile(t, path)
	wantCount := func(want int) {
		t.Helper()
		if listed, err := target.Eureka().Instances(); err != nil || len(listed) != want {
			t.Fatalf("the server has %d instances, want %d: %v", len(listed), want, err)
		}
	}
	for message, bad := range map[string]string{
		"cut short":                   good[:len(good)-100],
		"does not match its checksum": good[:len(good)-9000] + strings.Replace(good[len(good)-9000:], "xx", "xy", 1),
		"not a Rollcall backup":       source.Get("/api/v1/status").Body,
		"newer release":               strings.Replace(good, `"format":1`, `"format":2`, 1),
	} {
		harness.Expect(t, harness.Rollcall(t, "restore", harness.WriteFile(t, "bad", bad), "--server", target.URL), 1, message)
		reply := harness.Request{Method: http.MethodPost, URL: target.URL + "/api/v1/restore", Body: bad}.Send()
		harness.Must(t, reply.HasStatus(http.StatusBadRequest))
		harness.Must(t, harness.Contains(reply.Body, message))
	}
	wantCount(0)
	harness.Succeed(t, "restore", harness.WriteFile(t, "edited", "\uFEFF"+strings.ReplaceAll(good, "\n", "\r\n")), "--server", target.URL)
	wantCount(instances)

	small := harness.StartServer(t, "--max-instances=10")
	harness.Expect(t, harness.Rollcall(t, "restore", path, "--server", small.URL), 1, "max-instances")
}

func TestABackupGoesThroughAPipe(t *testing.T) {
	t.Parallel()
	source, target, dir := harness.StartServer(t), harness.StartServer(t), t.TempDir()
	harness.Must(t, source.Eureka().Post(orders(t, "a")).OK())
	pipe := func(filter string) harness.Result {
		script := `"$0" backup - --server "$1" | ` + filter + ` | "$0" restore - --server "$2"`
		return harness.Run(t, harness.Command{Path: "sh", Args: []string{"-c", script, harness.Binary(t), source.URL, target.URL}, Dir: dir})
	}
	harness.Expect(t, pipe(`sed '$d'`), 1, "standard input cannot be restored: it is cut short")
	harness.Must(t, target.Eureka().HasStatus("a", harness.Absent))
	harness.Expect(t, pipe("cat"), 0, "Saved 1 instance to standard output", "Restored 1 instance")
	harness.Must(t, target.Eureka().HasStatus("a", "UP"))
	if files, err := os.ReadDir(dir); err != nil || len(files) > 0 {
		t.Errorf("the commands left %v: %v", files, err)
	}
}

func TestABackupIsRefusedUnlessItIsAllowedAndComplete(t *testing.T) {
	t.Parallel()
	path := harness.WriteFile(t, "backup", "")
	token, entry := harness.NewCredential(t, "ops", "--role", "operate")
	guarded := harness.NewServer(t).WriteConfig(harness.CredentialsHeader + entry + "  anonymous: {roles: [read, register], names: ['*']}\n").Start()
	harness.Must(t, guarded.Eureka().Post(orders(t, "a")).OK())
	harness.Succeed(t, "backup", path, "--server", harness.WithUser(guarded.URL, "ops", token))
	good := harness.ReadFile(t, path)

	mirror := harness.StartServer(t, "--mirror", guarded.EurekaURL())
	for _, command := range []string{"backup", "restore"} {
		harness.Expect(t, harness.Rollcall(t, command, path, "--server", guarded.URL), 5)
		harness.Expect(t, harness.Rollcall(t, command, path, "--server", mirror.URL), 2, "mirror")
	}
	// A node that is not ready has no complete registry to save, but is just where a restore is needed.
	waiting := harness.NewServer(t, "--peer", "http://"+harness.FreeAddr(t), "--peer-wait=1h").Launch().WaitHealthy()
	harness.Expect(t, harness.Rollcall(t, "backup", path, "--server", waiting.URL), 1, "not ready")
	harness.Expect(t, harness.Rollcall(t, "restore", path, "--server", waiting.URL), 0, "Restored 1 instance")
	if harness.ReadFile(t, path) != good {
		t.Error("a refused backup replaced the last one")
	}
}
