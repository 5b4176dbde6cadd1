//go:build interop && linux

package kubernetes

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const (
	kubernetesVersion, helmVersion = "1.34.3", "4.2.0"
	adminToken                     = "admin-token"
)

// program returns one of Kubernetes' programs, or helm.
func program(t *testing.T, name string) string {
	t.Helper()
	dir := harness.Install(t, "kubernetes-"+kubernetesVersion+"-helm-"+helmVersion, func(dir string) error {
		return harness.Exec(dir, "micromamba", "create", "--yes", "--quiet", "--prefix", filepath.Join(dir, "env"),
			"--override-channels", "--channel", "conda-forge", "kubernetes-server="+kubernetesVersion, "kubernetes-helm="+helmVersion)
	})
	return filepath.Join(dir, "env", "bin", name)
}

// cluster is an API server and the controller that writes EndpointSlices. The test plays the kubelet.
type cluster struct {
	*harness.Process
	t          *testing.T
	addr       string
	ca         *harness.Authority
	client     *http.Client
	kubeconfig string
}

func startCluster(t *testing.T) *cluster {
	etcd := harness.StartEtcd(t, "--unsafe-no-fsync")
	c := &cluster{t: t, addr: harness.FreeAddr(t), ca: harness.NewAuthority(t, "kubernetes")}
	c.client = harness.NewClient(c.ca.ClientConfig())
	pair := c.ca.Issue("127.0.0.1")
	cert, key := harness.WriteFile(t, "cert.pem", pair.Cert), harness.WriteFile(t, "key.pem", pair.Key)
	_, port := harness.SplitAddr(t, c.addr)
	c.Process = harness.Start(t, harness.Command{Path: program(t, "kube-apiserver"), Args: []string{
		"--etcd-servers", etcd.URL, "--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", port), "--advertise-address=10.9.0.1",
		"--tls-cert-file", cert, "--tls-private-key-file", key, "--service-cluster-ip-range=10.96.0.0/16",
		"--service-account-issuer=test", "--service-account-key-file", cert, "--service-account-signing-key-file", key,
		"--authorization-mode=RBAC", "--token-auth-file", harness.WriteFile(t, "tokens.csv", adminToken+",admin,admin,system:masters\n"),
		"--disable-admission-plugins=ServiceAccount", "--enable-priority-and-fairness=false",
	}})
	c.Await(3*harness.Patience, func() error { return c.send(adminToken, http.MethodGet, "/readyz", "").OK() })
	c.kubeconfig = c.kubeconfigFor(adminToken)
	harness.Start(t, harness.Command{Path: program(t, "kube-controller-manager"), Args: []string{
		"--kubeconfig", c.kubeconfig, "--controllers=endpointslice-controller", "--leader-elect=false", "--secure-port=0",
	}})
	c.create("/api/v1/nodes", `{"metadata": {"name": "node", "labels": {"topology.kubernetes.io/zone": "east"}}}`)
	return c
}

func (c *cluster) kubeconfigFor(token string) string {
	return harness.WriteFile(c.t, "kubeconfig", fmt.Sprintf(`
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
`, c.addr, harness.WriteFile(c.t, "ca.pem", c.ca.Cert), token))
}

func (c *cluster) send(token, method, path, body string) harness.Reply {
	header := http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	if method == http.MethodPatch {
		header.Set("Content-Type", "application/merge-patch+json")
	}
	return harness.Request{Method: method, URL: "https://" + c.addr + path, Header: header, Body: body, Client: c.client}.Send()
}

func (c *cluster) get(path string) harness.Reply { return c.send(adminToken, http.MethodGet, path, "") }

func (c *cluster) must(method, path, body string, args ...any) harness.Reply {
	c.t.Helper()
	reply := c.send(adminToken, method, path, fmt.Sprintf(body, args...))
	harness.Must(c.t, reply.OK())
	return reply
}

func (c *cluster) create(path, body string, args ...any) harness.Reply {
	c.t.Helper()
	return c.must(http.MethodPost, path, body, args...)
}

func (c *cluster) tokenOf(namespace, account string) string {
	var reply struct{ Status struct{ Token string } }
	harness.Must(c.t, c.create(core(namespace, "serviceaccounts/"+account+"/token"), `{"spec": {}}`).JSON(&reply))
	return reply.Status.Token
}

func (c *cluster) helm(args ...string) harness.Result {
	home := c.t.TempDir()
	return harness.Run(c.t, harness.Command{
		Path: program(c.t, "helm"), Args: append(args, "--kubeconfig", c.kubeconfig),
		Env: []string{"HELM_CACHE_HOME=" + home, "HELM_CONFIG_HOME=" + home, "HELM_DATA_HOME=" + home, "KUBECACHEDIR=" + home},
	})
}

func core(namespace, rest string) string { return "/api/v1/namespaces/" + namespace + "/" + rest }

func slicesIn(namespace string) string {
	return "/apis/discovery.k8s.io/v1/namespaces/" + namespace + "/endpointslices"
}

// addService selects the pods whose app label is its name.
func (c *cluster) addService(namespace, name string, annotations map[string]string) {
	c.t.Helper()
	text, _ := json.Marshal(annotations)
	c.create(core(namespace, "services"), `{"metadata": {"name": %q, "annotations": %s},
		"spec": {"selector": {"app": %[1]q}, "ports": [{"name": "http", "port": 80, "targetPort": 8080}]}}`, name, text)
}

// pod is a Pod, and a backend at its address.
type pod struct {
	*harness.Backend
	cluster *cluster
	path    string
}

func (c *cluster) addPod(namespace, app, name, ip string) *pod {
	c.t.Helper()
	p := &pod{serve(c.t, name, ip), c, core(namespace, "pods/"+name)}
	c.create(core(namespace, "pods"), `{"metadata": {"name": %q, "labels": {"app": %q, "version": "v2"}},
		"spec": {"nodeName": "node", "containers": [{"name": "app", "image": "app"}]}}`, name, app)
	c.must(http.MethodPatch, p.path+"/status", `{"status": {"phase": "Running", "podIP": %q, "podIPs": [{"ip": %[1]q}]}}`, ip)
	p.setReady("True")
	return p
}

func (p *pod) setReady(ready string) {
	p.cluster.t.Helper()
	p.cluster.must(http.MethodPatch, p.path+"/status", `{"status": {"conditions": [{"type": "Ready", "status": %q}]}}`, ready)
}

func serve(t *testing.T, name, ip string) *harness.Backend {
	backend := harness.NewBackend(t, name)
	backend.Addr = ip + ":8080"
	return backend.Serve(nil)
}
