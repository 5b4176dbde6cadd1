//go:build interop && linux

package kubernetes

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// The release is named rollcall, in the namespace mesh. Its nodes are peers. shop serves, and front calls.
const values = `
replicas: 2
peer: {secret: peer}
namespaces:
  shop: {names: [orders, "cart-*"]}
  front: {publish: {%s}}
config:
  warm-up: 0s
  access:
    anonymous: {roles: [read, register, operate], names: ["*"]}
    credentials:
%s
  services:
    orders:
      subsets: {vms: {version: v1}, pods: {k8s_namespace: shop}}
      routes: [{split: {vms: %d, pods: %d}}]
`

// release is the chart, installed. The test runs its pods' commands, with their files.
type release struct {
	*cluster
	peerEntry string
	// root stands for the containers' /etc.
	root  string
	nodes []*harness.Server
}

func chart(t *testing.T) string { return harness.Root(t, "deploy", "helm", "rollcall") }

func install(t *testing.T, c *cluster) *release {
	c.create("/api/v1/namespaces", `{"metadata": {"name": "mesh", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`)
	for _, name := range []string{"shop", "front", "other"} {
		c.create("/api/v1/namespaces", `{"metadata": {"name": %q}}`, name)
	}
	token, entry := harness.NewCredential(t, "nodes", "--role", "peer")
	r := &release{cluster: c, peerEntry: entry, root: t.TempDir()}
	write(t, filepath.Join(r.root, "rollcall-peer", "token"), token)
	r.upgrade("billing: 80, taken: 80", 0)

	var set struct {
		Spec struct{ Template json.RawMessage }
	}
	var template struct {
		Spec struct {
			ServiceAccountName string
			Containers         []struct{ Args []string }
		}
	}
	harness.Must(t, c.get("/apis/apps/v1/namespaces/mesh/statefulsets/rollcall").JSON(&set))
	harness.Must(t, json.Unmarshal(set.Spec.Template, &template))
	r.admitPod(set.Spec.Template)

	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	write(t, account+"token", c.tokenOf("mesh", template.Spec.ServiceAccountName))
	write(t, account+"ca.crt", c.ca.Cert)
	write(t, account+"namespace", "mesh")
	hosts := "127.0.0.1 localhost\n"
	_, apiPort := harness.SplitAddr(t, c.addr)
	for i := range 2 {
		name, ip, node := fmt.Sprint("rollcall-", i), fmt.Sprint("10.9.0.1", i), harness.NewServer(t)
		hosts += ip + " " + name + ".rollcall-nodes.mesh.svc\n"
		inPod := strings.NewReplacer("/etc", r.root, "/var/lib/rollcall", node.DataDir, "$(POD_NAME)", name, "=:", "="+ip+":")
		for _, arg := range template.Spec.Containers[0].Args[1:] {
			node.Args = append(node.Args, inPod.Replace(arg))
		}
		node.EurekaAddr, node.XDSAddr, node.URL = ip+":8761", ip+":18000", "http://"+ip+":8761"
		node.Args = append(node.Args, "--dns-addr="+ip+":53")
		node.Command.Env = []string{"KUBERNETES_SERVICE_HOST=127.0.0.1", fmt.Sprint("KUBERNETES_SERVICE_PORT=", apiPort)}
		r.nodes = append(r.nodes, node)
	}
	command(t, "mount --bind "+harness.WriteFile(t, "hosts", hosts)+" /etc/hosts")
	r.nodes[0].Launch()
	r.nodes[1].Start()
	r.nodes[0].WaitReady()
	return r
}

// admitPod has the API server judge the nodes' pod by the restricted Pod Security Standard.
func (r *release) admitPod(template json.RawMessage) {
	var pod harness.Object
	harness.Must(r.t, json.Unmarshal(template, &pod))
	harness.Dig(pod, "metadata")["name"] = "rollcall-0"
	spec := harness.Dig(pod, "spec")
	spec["volumes"] = append(spec["volumes"].([]any), harness.Object{"name": "data", "persistentVolumeClaim": harness.Object{"claimName": "data"}})
	text, _ := json.Marshal(pod)
	r.create(core("mesh", "pods?dryRun=All"), "%s", text)
}

// upgrade changes the values, and puts the chart's config file where the nodes have it mounted.
func (r *release) upgrade(publish string, percentToPods int) {
	r.t.Helper()
	file := harness.WriteFile(r.t, "values.yaml", fmt.Sprintf(values, publish, r.peerEntry, 100-percentToPods, percentToPods))
	harness.Expect(r.t, r.helm("upgrade", "--install", "rollcall", chart(r.t), "--namespace", "mesh", "--values", file), 0)
	var secret struct{ Data map[string][]byte }
	harness.Must(r.t, r.get(core("mesh", "secrets/rollcall-config")).JSON(&secret))
	write(r.t, filepath.Join(r.root, "rollcall", "rollcall.yaml"), string(secret.Data["rollcall.yaml"]))
}

func write(t *testing.T, path, text string) {
	t.Helper()
	harness.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	harness.Must(t, os.WriteFile(path+".new", []byte(text), 0o600))
	harness.Must(t, os.Rename(path+".new", path))
}

// says returns nil if a command of the CLI prints each text.
func says(t *testing.T, node *harness.Server, command string, texts ...string) error {
	result := harness.Rollcall(t, append(strings.Fields(command), "--server", node.URL)...)
	return harness.Contains(result.Stdout+result.Stderr, texts...)
}

func rolesAllowNoMore(t *testing.T, r *release) {
	token := r.tokenOf("mesh", "rollcall")
	for _, denied := range [][2]string{
		{http.MethodGet, core("shop", "secrets")},
		{http.MethodGet, core("mesh", "secrets")},
		{http.MethodGet, core("front", "pods")},
		{http.MethodGet, core("other", "services")},
		{http.MethodGet, "/api/v1/services"},
		{http.MethodPost, core("shop", "services")},
		{http.MethodPost, slicesIn("shop")},
		{http.MethodPatch, "/apis/coordination.k8s.io/v1/namespaces/front/leases/another"},
	} {
		if err := r.send(token, denied[0], denied[1], "{}").HasStatus(http.StatusForbidden); err != nil {
			t.Errorf("%s: %v", denied, err)
		}
	}
}

// nodeOutsideTheCluster has only the chart's roles, for the release's own namespace.
func nodeOutsideTheCluster(t *testing.T, r *release) {
	harness.Expect(t, r.helm("install", "outside", chart(t), "--namespace", "other", "--set", "replicas=0"), 0)
	r.addService("other", "search", map[string]string{"rollcall/import": "true"})
	r.addPod("other", "search", "search-1", "10.9.4.1")
	node := harness.NewServer(t, "--kubernetes", "--kubeconfig", r.kubeconfigFor(r.tokenOf("other", "outside")))
	node.WriteConfig("namespaces: {other: {names: [search]}}").Start()
	harness.Eventually(t, func() error { return node.Eureka().HasStatus("search-1.search.other", "UP") })
	harness.Succeed(t, "drain", "SEARCH/search-1.search.other", "--server", node.URL)
	node.Restart()

	node.WriteConfig("namespaces: {other: {names: [search], publish: {billing: 80}}, shop: {names: [orders]}}")
	harness.Eventually(t, func() error {
		return says(t, node, "status", "cannot follow namespace shop", "is forbidden", "cannot publish in namespace other")
	})
	harness.Must(t, node.Eureka().HasStatus("search-1.search.other", "OUT_OF_SERVICE"))
	node.Stop()
}

func otherValues(t *testing.T, r *release) {
	try := func(settings string) harness.Result {
		return r.helm("template", "try", chart(t), "--namespace", "mesh", "--set", settings)
	}
	const open = "config.allow-anonymous=true"
	harness.Expect(t, try("replicas=1"), 1, "config.access needs a credential")
	harness.Expect(t, try(open+",replicas=3"), 1, "peer.secret must name a Secret")
	for name, settings := range map[string]string{"one": "secrets={tls}", "etcd": "replicas=3,config.etcd={http://127.0.0.1:2379}"} {
		harness.Expect(t, r.helm("install", name, chart(t), "--namespace", "mesh", "--set", open+","+settings), 0)
	}
}
