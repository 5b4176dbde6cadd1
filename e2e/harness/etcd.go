package harness

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// EtcdBinary builds etcd from the server module that etcdserver/go.mod pins.
func EtcdBinary(t T) string {
	t.Helper()
	module := Root(t, "e2e", "harness", "etcdserver")
	sources := ReadFile(t, filepath.Join(module, "go.mod")) + ReadFile(t, filepath.Join(module, "main.go"))
	dir := Install(t, fmt.Sprintf("etcd-%.6x", sha256.Sum256([]byte(sources))), func(dir string) error {
		return Exec(module, "go", "build", "-buildvcs=false", "-o", filepath.Join(dir, "etcd"), ".")
	})
	return filepath.Join(dir, "etcd")
}

// Etcd is one member of an etcd cluster. Its fields are read at each Launch.
type Etcd struct {
	*Process
	Addr string   // for clients
	URL  string   // http://Addr; change it for TLS
	Args []string // further flags

	name, dataDir, peerURL, cluster, statusURL string
}

// NewEtcdCluster picks the members' ports but starts none.
func NewEtcdCluster(t T, size int, args ...string) []*Etcd {
	t.Helper()
	members, cluster := make([]*Etcd, size), make([]string, size)
	for i := range members {
		e := &Etcd{
			Addr: FreeAddr(t), Args: args, name: fmt.Sprint("member", i), dataDir: filepath.Join(t.TempDir(), "etcd"),
			peerURL: "http://" + FreeAddr(t), statusURL: "http://" + FreeAddr(t),
		}
		e.URL = "http://" + e.Addr
		e.Process = newProcess(t, Command{Name: "etcd at " + e.Addr, Path: EtcdBinary(t)})
		members[i], cluster[i] = e, e.name+"="+e.peerURL
	}
	for _, e := range members {
		e.cluster = strings.Join(cluster, ",")
	}
	return members
}

// StartEtcd starts a cluster of one, with further flags, and waits until it is ready.
func StartEtcd(t T, args ...string) *Etcd {
	t.Helper()
	return NewEtcdCluster(t, 1, args...)[0].Launch().WaitReady()
}

// Launch starts the member and waits for nothing, since it may need the others.
func (e *Etcd) Launch() *Etcd {
	e.t.Helper()
	e.Command.Args = append([]string{
		"--name", e.name, "--data-dir", e.dataDir, "--initial-cluster", e.cluster, "--log-level", "error",
		"--listen-client-urls", e.URL, "--advertise-client-urls", e.URL, "--listen-metrics-urls", e.statusURL,
		"--listen-peer-urls", e.peerURL, "--initial-advertise-peer-urls", e.peerURL,
	}, e.Args...)
	e.Start()
	return e
}

// WaitReady waits until the member is part of a quorum.
func (e *Etcd) WaitReady() *Etcd {
	e.t.Helper()
	e.Await(Patience, func() error { return Get(e.statusURL + "/readyz").OK() })
	return e
}

// Wipe kills the member and deletes its data.
func (e *Etcd) Wipe() {
	e.t.Helper()
	e.Kill()
	Must(e.t, os.RemoveAll(e.dataDir))
}

// Backup copies the data of a member that has been stopped. restore kills the member and puts that copy back.
func (e *Etcd) Backup() (restore func()) {
	e.t.Helper()
	backup := e.t.TempDir()
	Must(e.t, os.CopyFS(backup, os.DirFS(e.dataDir)))
	return func() {
		e.Wipe()
		Must(e.t, os.CopyFS(e.dataDir, os.DirFS(backup)))
	}
}

// Metric returns one of the member's metrics that has no labels.
func (e *Etcd) Metric(name string) float64 {
	e.t.Helper()
	return Get(e.statusURL+"/metrics").Metric(e.t, name)
}
