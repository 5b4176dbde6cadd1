//go:build interop && linux

package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/internal/identity"
	"github.com/rollcall-mesh/rollcall/internal/identity/inbound"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
)

// certificates has the sidecar of every instance come back to a server that has restarted. Each reports its inbound
// port, and asks for a certificate.
func (b *bench) certificates() []figure {
	s := b.fill(b.startRollcall(), b.shape(5000, 400))
	defer s.Kill()
	sidecars := s.All()
	target := func(route string, query url.Values) string { return jsonapi.Prefix + route + "?" + query.Encode() }

	// The first certificate makes the root that the other sidecars hold.
	var first identity.Certificate
	harness.Eventually(b, func() error {
		query := b.withCertificateRequest(reportOf(sidecars[0], nil))
		return harness.Request{Method: http.MethodPost, URL: s.rollcall.URL + target(identity.CertificateRoute, query)}.Send().JSON(&first)
	})
	reports, requests := make([]load.Request, len(sidecars)), make([]load.Request, len(sidecars))
	for i, instance := range sidecars {
		query := reportOf(instance, first.Bundle.IDs())
		reports[i] = load.NewRequest("POST", target(identity.ReportRoute, query), "", load.AcceptJSON)
		requests[i] = load.NewRequest("POST", target(identity.CertificateRoute, b.withCertificateRequest(query)), "", load.AcceptJSON)
	}
	s.DoAll(connections, reports)
	awaitSidecars := func() {
		harness.Eventually(b, func() error {
			var status identity.Status
			err := s.rollcall.Get(jsonapi.Prefix + identity.StatusRoute).JSON(&status)
			labelled := slices.DeleteFunc(status.Sidecars, func(h identity.Holder) bool { return h.Unregistered })
			if err == nil && len(labelled) != len(sidecars) {
				err = fmt.Errorf("%d of %d sidecars are known with their leases", len(labelled), len(sidecars))
			}
			return err
		})
	}
	awaitSidecars()

	var took, cpu report.Series
	for range b.repeats {
		s.Close()
		s.Stop()
		start := timed(func() { b.launch(s.rollcall) })
		stop := b.profile("certificates", s)
		took = append(took, start+timed(func() {
			// A node answers 503 until it has loaded its root, and sidecars ask again.
			load.ClosedLoop(connections, func(n int) bool { return n < len(sidecars) }, func(n int) {
				s.Do(reports[n])
				load.Poll(b, 10*time.Millisecond, "a certificate", func() (issued bool) {
					s.Exchange(requests[n], func(status int, _ []byte) { issued = status == http.StatusOK })
					return issued
				})
			})
		}))
		cpu = append(cpu, s.cpu())
		stop()
	}
	awaitSidecars()
	const size = "5,000 sidecars: "
	return []figure{
		{size + "a restart, until each has a new certificate", inProportion, took},
		{size + "CPU for that", inProportion, cpu},
		{size + "`rollcall identity status`", inProportion, b.command(s, "identity", "status")},
	}
}

// reportOf is what an instance's sidecar says of itself.
func reportOf(instance load.Instance, roots []string) url.Values {
	return identity.Argument("sidecar", identity.Holder{
		App: instance.Service, Name: instance.IP, Kind: identity.Issued, Roots: roots, Expires: time.Now().Add(time.Hour),
		Inbound: &inbound.Sidecar{Addresses: []netip.Addr{netip.MustParseAddr(instance.IP)}, AppPort: 8080, Port: 15006},
	})
}

func (b *bench) withCertificateRequest(query url.Values) url.Values {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	harness.Must(b, err)
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	harness.Must(b, err)
	query.Set("request", base64.RawURLEncoding.EncodeToString(request))
	return query
}
