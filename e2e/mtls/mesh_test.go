// Package mtls checks mutual TLS, allow lists and rate limits by what real requests get through real sidecars.
// The tests make their own certificates; e2e/interop/mtls has Rollcall issue them.
package mtls

import (
	"errors"
	"net/http"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const identityHeader = "X-Forwarded-Client-Cert"

// mesh is a server, an authority, and the sidecar of the app checkout.
type mesh struct {
	server   *harness.Server
	ca       *harness.Authority
	checkout *harness.Envoy
}

func startMesh(t *testing.T, policy string) mesh {
	t.Helper()
	m := mesh{server: harness.NewServer(t).WriteConfig(policy).Start(), ca: harness.NewAuthority(t, "mesh")}
	m.checkout = m.server.StartProxy("--name", "checkout", "--identity-dir", m.ca.IdentityDir("checkout"))
	return m
}

// protect registers an instance that has an inbound sidecar.
func (m mesh) protect(instance harness.Instance) *harness.Inbound {
	in := m.server.StartInbound(m.ca.IdentityDir(instance.App), instance)
	m.server.Eureka().Register(in.Instance)
	return in
}

// as returns a request straight to a sidecar, with an app's certificate.
func (m mesh) as(app string, to *harness.Inbound, method, path string) harness.Request {
	return presenting(m.ca.Issue(harness.AppID(app)), to, method, path)
}

func presenting(own harness.KeyPair, to *harness.Inbound, method, path string) harness.Request {
	return harness.Request{Method: method, URL: "https://" + to.MeshAddr + path, Client: harness.NewClient(harness.Presenting(own))}
}

func (m mesh) rollcall(t *testing.T, args ...string) harness.Result {
	t.Helper()
	return harness.Rollcall(t, append(args, "--server", m.server.URL)...)
}

// tellCaller answers with the identity that the application was given.
var tellCaller = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	_, _ = w.Write([]byte(r.Header.Get(identityHeader)))
})

func awaitStatus(t *testing.T, request harness.Request, status int) {
	t.Helper()
	harness.Eventually(t, func() error { return request.Send().HasStatus(status) })
}

// awaitCaller waits until a tellCaller backend answers a request, and names the app.
func awaitCaller(t *testing.T, request harness.Request, app string) {
	t.Helper()
	harness.Eventually(t, func() error {
		reply := request.Send()
		return errors.Join(reply.OK(), harness.Contains(reply.Body+"$", ";URI="+harness.AppID(app)+"$"))
	})
}
