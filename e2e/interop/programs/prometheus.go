//go:build interop

package programs

import (
	"os/exec"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// Prometheus is a Prometheus server.
type Prometheus struct {
	*harness.Process
	Addr string
}

// Target is an instance as Prometheus has discovered it.
type Target struct {
	Health           string
	DiscoveredLabels map[string]string
}

// StartPrometheus starts the prometheus on PATH with the text of a configuration.
func StartPrometheus(t harness.T, config string) *Prometheus {
	t.Helper()
	path, err := exec.LookPath("prometheus")
	if err != nil {
		t.Fatalf("%v: install it, for example with apt-get install prometheus", err)
	}
	addr := harness.FreeAddr(t)
	return &Prometheus{Addr: addr, Process: harness.Start(t, harness.Command{
		Path: path,
		Args: []string{
			"--config.file", harness.WriteFile(t, "prometheus.yaml", config),
			"--storage.tsdb.path", t.TempDir(),
			"--web.listen-address", addr,
		},
	})}
}

// Targets returns the targets by their addresses.
func (p *Prometheus) Targets() (map[string]Target, error) {
	var reply struct {
		Data struct{ ActiveTargets []Target }
	}
	err := harness.Get("http://" + p.Addr + "/api/v1/targets").JSON(&reply)
	targets := map[string]Target{}
	for _, target := range reply.Data.ActiveTargets {
		targets[target.DiscoveredLabels["__address__"]] = target
	}
	return targets, err
}
