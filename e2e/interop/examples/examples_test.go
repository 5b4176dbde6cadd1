//go:build interop

package examples

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

type container struct {
	Command, Args []string
	Env           []struct{ Name, Value string }
}

type pod struct {
	InitContainers []container `yaml:"initContainers"`
	Containers     []container
}

// readPod returns the pod of a manifest's last document.
func readPod(t *testing.T, name string) pod {
	documents := strings.Split(harness.ReadFile(t, harness.Root(t, "deploy", "kubernetes", name)), "\n---\n")
	var workload struct {
		Spec struct{ Template struct{ Spec pod } }
	}
	harness.Must(t, yaml.Unmarshal([]byte(documents[len(documents)-1]), &workload))
	return workload.Spec.Template.Spec
}

// environment fills in the one Secret, and $(NAME) for the variables that come earlier, as the kubelet does.
func (c container) environment(secret string) []string {
	env := []string{"HOSTNAME=checkout-1"}
	var references []string
	for _, variable := range c.Env {
		value := secret
		if variable.Value != "" {
			value = strings.NewReplacer(references...).Replace(variable.Value)
		}
		env, references = append(env, variable.Name+"="+value), append(references, "$("+variable.Name+")", value)
	}
	return env
}

func TestTheKubernetesApplicationRegistersAndCallsThroughItsSidecar(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	token := m.configure()
	m.serve(readPod(t, "rollcall.yaml").Containers[0].Args)
	orders := m.startOrders(token)

	checkout := readPod(t, "app-with-sidecar.yaml")
	bootstrap, envoy := checkout.InitContainers[0], checkout.InitContainers[1]
	m.run(bootstrap.Command, bootstrap.environment(token)...)
	m.start(envoy.Command, envoy.environment(token)...).Await(harness.Patience, func() error {
		return harness.Get("http://" + m.adminAddr + "/ready").OK()
	})

	app := programs.NewSpringService(t, programs.SpringOptions{Name: "checkout", Properties: []string{"eureka.instance.hostname=localhost"}})
	app.Properties = slices.DeleteFunc(app.Properties, func(property string) bool { return strings.Contains(property, "defaultZone") })
	for _, variable := range checkout.Containers[0].environment(token) {
		app.Env = append(app.Env, m.Replace(variable))
	}
	app.Start()

	// A pod's name does not resolve, so it has to register its address.
	app.Await(harness.Patience, func() error { return app.Sees("checkout", app.Addr) })
	app.Await(harness.Patience, func() error { return app.Sees("orders", "127.0.0.1:"+m.viewPort) })
	for _, client := range []programs.HTTPClient{programs.RestClient, programs.WebClient, programs.Feign} {
		if reply := app.Call(client, "orders", "/").Send(); reply.OK() != nil || reply.Body != orders.Name {
			t.Errorf("%s got %v", client, reply)
		}
	}
	stats := harness.Get("http://" + m.adminAddr + "/stats?filter=^cluster.orders.upstream_rq_200$")
	harness.Must(t, harness.Contains(stats.Body, "upstream_rq_200: 3"))
}

func TestComposeServesHelloThroughEnvoy(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	text := harness.ReadFile(t, harness.Root(t, "deploy", "compose.yaml"))
	var compose struct {
		Services map[string]struct{ Entrypoint, Command []string }
	}
	harness.Must(t, yaml.Unmarshal([]byte(text), &compose))
	command := func(name string) []string {
		return slices.Concat(compose.Services[name].Entrypoint, compose.Services[name].Command)
	}
	m.serve(command("rollcall"))
	m.run(command("setup"))
	m.start(append(command("envoy"), "--disable-hot-restart", "--concurrency", "1")) // it is not alone on this machine
	m.start(command("hello"))

	host, err := os.Hostname()
	harness.Must(t, err)
	curl := m.command([]string{"sh", "-c", find(t, `^# +(curl .*?) +\(`, text)})
	harness.Eventually(t, func() error { return harness.Run(t, curl).Ended(0, host) })
}

func TestTheSidecarUnitCarriesItsApplicationsCalls(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	token := m.configure()
	m.serve([]string{"serve", "--eureka-addr=:8761", "--xds-addr=:18000", "--config=rollcall.yaml"})
	orders := m.startOrders(token)

	unit := harness.ReadFile(t, harness.Root(t, "deploy", "envoy-sidecar.service"))
	m.run([]string{"sh", "-c", find(t, `^# +(rollcall bootstrap .*)$`, unit)})
	start := strings.ReplaceAll(find(t, `^ExecStart=(.*)$`, unit), "%H", "vm-1")
	m.start(strings.Fields(start), find(t, `put (\w+=)`, unit)+token)
	m.run(strings.Fields(find(t, `^ExecStartPost=(.*)$`, unit)))

	call := m.run([]string{"curl", "--silent", "--fail", "http://orders/"}, find(t, `^# +Environment=(.*)$`, unit))
	if call.Stdout != orders.Name {
		t.Errorf("the application got %q", call.Stdout)
	}
}

func TestTheImagesCommandReadsTheDocumentedConfig(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	token := m.configure()
	var args []string
	harness.Must(t, json.Unmarshal([]byte(find(t, `^CMD (.*)$`, harness.ReadFile(t, harness.Root(t, "Dockerfile")))), &args))
	m.serve(args, find(t, ` -e (\S+)`, harness.DocExample(t, "deploy.md", "sh", "docker run")))
	m.startOrders(token)
	if reply := harness.Get(fmt.Sprintf("http://%s/eureka/apps", m.eurekaAddr)); reply.Status != http.StatusUnauthorized {
		t.Errorf("without the token: got %v, want 401", reply)
	}
}
