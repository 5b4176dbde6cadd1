package config

import (
	"fmt"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

// IdentitySettings say how a node issues sidecars' certificates.
type IdentitySettings struct {
	TrustDomain         string        `yaml:"trust-domain" help:"the SPIFFE trust domain in sidecars' certificates; the same on every node"`
	CertificateLifetime time.Duration `yaml:"certificate-lifetime" help:"how long a sidecar's certificate lasts; calls outlive an outage of half as long"`
	IssuerCert          string        `yaml:"issuer-cert" path:"true" help:"file (PEM) with your own CA that signs sidecars' certificates, and its chain up to the root (default: the node makes one)"`
	IssuerKey           string        `yaml:"issuer-key" path:"true" help:"key file for issuer-cert"`
}

var defaultIdentity = IdentitySettings{TrustDomain: workload.DefaultTrustDomain, CertificateLifetime: 24 * time.Hour}

func (s Settings) validateIdentity(report func(message string, path ...string)) {
	if !address.IsName(s.TrustDomain) || s.TrustDomain != strings.ToLower(s.TrustDomain) {
		report("must be a lower-case name such as example.com, with no spiffe://", "trust-domain")
	}
	if s.CertificateLifetime < workload.ShortestCertificateLifetime || s.CertificateLifetime > workload.LongestCertificateLifetime {
		report(fmt.Sprintf("must be from %v to %.0fh", workload.ShortestCertificateLifetime, workload.LongestCertificateLifetime.Hours()), "certificate-lifetime")
	}
	if (s.IssuerCert == "") != (s.IssuerKey == "") {
		report("and issuer-key go together", "issuer-cert")
	}
	if s.IssuerCert != "" && len(s.Mirror) > 0 {
		report("cannot be combined with mirror, which issues no certificates", "issuer-cert")
	}
}
