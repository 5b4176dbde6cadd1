package server

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/identity"
	"github.com/rollcall-mesh/rollcall/internal/identity/inbound"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/saved"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

// sidecarsPerSecond limits, in bytes, the rewriting of the file of known sidecars.
const sidecarsPerSecond = 256 << 10

// identities is a node's part in mutual TLS.
type identities struct {
	ports *inbound.Ports
	// identity is nil on a mirror.
	identity *identity.Authority
	// sidecars is nil on etcd, where a node that starts asks the others.
	sidecars *saved.Value
}

// keepSidecars comes before the registry is filled, since leases carry inbound ports.
func (n *node) keepSidecars() {
	if n.backend.dir != "" && n.backend.writer == nil {
		n.sidecars = n.keep(saved.File(filepath.Join(n.backend.dir, "sidecars.json")))
		n.sidecars.BytesPerSecond = sidecarsPerSecond
	}
	n.ports = inbound.New(n.sidecarsChanged)
}

func (n *node) sidecarsChanged() {
	if n.sidecars != nil {
		n.sidecars.Rewrite()
	}
}

// serveIdentity must come after serveAdmin.
func (n *node) serveIdentity() (err error) {
	if n.backend.writer != nil {
		// Mirrors share nothing, so one's sidecars would refuse another's.
		refuse := jsonapi.Handler[struct{}](func(context.Context, url.Values) (none struct{}, _ error) {
			return none, jsonapi.BadRequest("this server is a mirror, which issues no certificates and records no inbound ports")
		})
		n.handle(jsonapi.Prefix+identity.StatusRoute, auth.Read, refuse)
		n.handle(jsonapi.Prefix+identity.StatusRoute+"/", auth.Read, refuse)
		return nil
	}
	s := n.settings
	options := identity.Options{
		TrustDomain: s.TrustDomain, Lifetime: s.CertificateLifetime, IssuerCert: s.IssuerCert, IssuerKey: s.IssuerKey,
		Decisions: n.registry.Decisions(), Gate: n.gate, Cluster: n.api.Cluster(), Ports: n.ports, OnChange: n.sidecarsChanged, Log: n.log,
	}
	if n.backend.dir != "" {
		options.KeyFile = filepath.Join(n.backend.dir, "signing-keys.json")
	}
	if n.identity, err = identity.New(options); err != nil {
		return err
	}
	n.recallSidecars()
	n.servers = append(n.servers, infallible(n.identity.Run), infallible(func(ctx context.Context) { n.ports.Run(ctx, n.registry) }))

	admin.Handle(n.api, http.MethodPost, identity.CertificateRoute, auth.Register, n.identity.Issue)
	admin.Handle(n.api, http.MethodPost, identity.ReportRoute, auth.Register, n.identity.Report)
	admin.Handle(n.api, http.MethodGet, identity.RootsRoute, auth.Read, n.identity.Roots)
	admin.Handle(n.api, http.MethodGet, identity.StatusRoute, auth.Read, n.identity.Status)
	admin.Handle(n.api, http.MethodPost, identity.RotateRoute, auth.Operate, n.identity.Rotate)
	admin.Handle(n.api, http.MethodPost, identity.WithdrawRoute, auth.Operate, n.identity.Withdraw)
	n.api.AddWarnings(func() []admin.Warning { return identityWarnings(n.identity.Health()) })
	return n.metrics.Registry.Register(prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) {
		collectIdentity(metrics, n.identity.Health())
	}))
}

// recallSidecars goes on without a file that it cannot read: leases have the ports, and running sidecars report.
func (n *node) recallSidecars() {
	if n.sidecars == nil {
		return
	}
	_ = n.sidecars.Recall(context.Background(), "the list of known sidecars", n.identity.Recall)
	n.sidecars.Set(n.identity.Remembered)
}

func identityWarnings(health identity.Health) []admin.Warning {
	const listed = 5
	expiring := admin.Warning{Kind: "certificate expiring", Tone: admin.Bad, Title: "Calls will fail when these certificates expire"}
	for _, holder := range health.Expiring[:min(len(health.Expiring), listed)] {
		expiring.Lines = append(expiring.Lines, fmt.Sprintf("%s has not renewed its certificate, which %s", holder, identity.Expiry(holder.Expires, time.Now())))
	}
	if more := len(health.Expiring) - listed; more > 0 {
		expiring.Lines = append(expiring.Lines, "and "+words.Plural(more, "other")+"; list them with: rollcall identity status")
	}
	unattended := admin.Warning{Kind: "sidecar missing", Tone: admin.Caution, Title: "Callers are sent to sidecars that have stopped or are silent"}
	for _, target := range health.Unattended[:min(len(health.Unattended), listed)] {
		unattended.Lines = append(unattended.Lines, fmt.Sprintf(
			"no sidecar reports for %[1]s at %[2]s; start it or, if it is gone for good: rollcall identity withdraw %[1]s %[2]s", target.App, target.Address))
	}
	if more := len(health.Unattended) - listed; more > 0 {
		unattended.Lines = append(unattended.Lines, "and "+words.Plural(more, "other")+"; list them with: rollcall identity status")
	}
	issuer := admin.Warning{Kind: "issuer expiring", Tone: admin.Caution, Title: "No certificate can outlast its issuer"}
	if health.IssuerExpiring {
		issuer.Lines = []string{"the certificate in --issuer-cert " + identity.Expiry(health.IssuerExpires, time.Now())}
	}
	rotation := admin.Warning{Kind: "root rotation", Tone: admin.Info, Title: "The root is being rotated"}
	if health.Rotation != "" {
		rotation.Lines = []string{fmt.Sprintf("at the step %q; it moves on while this runs: rollcall identity rotate", health.Rotation)}
	}
	return []admin.Warning{expiring, unattended, issuer, rotation,
		{Kind: "identity problem", Tone: admin.Caution, Title: "Certificates or roots may be out of date", Lines: health.Problems}}
}

func collectIdentity(metrics chan<- prometheus.Metric, health identity.Health) {
	gauge := func(name, help string, value int) {
		metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, float64(value))
	}
	issuerExpiring := 0
	if health.IssuerExpiring {
		issuerExpiring = 1
	}
	gauge("rollcall_identity_certificates", "Sidecars of the whole cluster that have a certificate.", health.Certificates)
	gauge("rollcall_identity_certificates_expiring", "Sidecars whose certificates should have been renewed by now.", len(health.Expiring))
	gauge("rollcall_identity_issuer_expiring", "1 while the certificate in issuer-cert is near its end.", issuerExpiring)
	gauge("rollcall_identity_problems", "Reasons why the node cannot issue certificates, load its issuer or fetch a region's roots.", len(health.Problems))
}
