package packaging

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// The commands in the sidecar manifest are run as they stand, with only addresses and paths moved.
func TestTheSidecarManifestsCommands(t *testing.T) {
	var deployment harness.Object
	harness.Must(t, yaml.Unmarshal([]byte(harness.ReadFile(t, harness.Root(t, "deploy/kubernetes/app-with-sidecar.yaml"))), &deployment))
	pod := harness.Dig(deployment, "spec", "template", "spec")
	run := func(command any, old, replacement string) error {
		words := command.([]any)
		result := harness.Run(t, harness.Command{
			Path: words[0].(string), Args: []string{words[1].(string), strings.Replace(words[2].(string), old, replacement, 1)},
			Env: []string{"PATH=" + filepath.Dir(harness.Binary(t)) + ":/usr/bin:/bin", "HOSTNAME=checkout-1"},
		})
		if result.Code != 0 {
			return fmt.Errorf("%v: %+v", words, result)
		}
		return nil
	}

	dir, server := t.TempDir(), harness.NewServer(t)
	harness.Must(t, run(harness.Dig(pod, "initContainers", 0)["command"],
		"rollcall:18000 --token-env TOKEN > /bootstrap", server.XDSAddr+" > "+dir))
	envoy := harness.LaunchEnvoy(t, harness.EnvoyOptions{Bootstrap: harness.ReadFile(t, filepath.Join(dir, "envoy.yaml"))})
	probe := func() error {
		return run(harness.Dig(pod, "initContainers", 1, "startupProbe", "exec")["command"],
			"127.0.0.1/9901", strings.Replace(envoy.AdminAddr, ":", "/", 1))
	}
	harness.Eventually(t, func() error { return harness.Listening(envoy.AdminAddr) })
	if probe() == nil {
		t.Error("the probe passes before Envoy has a configuration")
	}
	server.Start()
	harness.Eventually(t, probe)
}
