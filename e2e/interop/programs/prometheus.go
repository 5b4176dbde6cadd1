//go:build interop

package programs

import (
	"fmt"
	"os/exec"
	"strings"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// Prometheus is a Prometheus server that scrapes whatever a registry lists.
type Prometheus struct {
	*harness.Process
	Addr string
}

// Target is an instance as Prometheus has discovered it.
type Target struct {
	Health           string
	DiscoveredLabels map[string]string
}

// StartPrometheus starts the prometheus on PATH.
func StartPrometheus(t harness.T, eurekaURL string) *Prometheus {
	t.Helper()
	path, err := exec.LookPath("prometheus")
	if err != nil {
		t.Fatalf("%v: install it, for example with apt-get install prometheus", err)
	}
	config := harness.WriteFile(t, "prometheus.yaml", fmt.Sprintf(`
scrape_configs:
  - job_name: eureka
    scrape_interval: 2s
    eureka_sd_configs:
      - server: %s
        refresh_interval: 1s
`, strings.TrimSuffix(eurekaURL, "/")))
	addr := harness.FreeAddr(t)
	return &Prometheus{Addr: addr, Process: harness.Start(t, harness.Command{
		Path: path,
		Args: []string{"--config.file", config, "--storage.tsdb.path", t.TempDir(), "--web.listen-address", addr},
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
