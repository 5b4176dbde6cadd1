package workload

import (
	"strconv"
	"strings"
	"time"
)

// DefaultTrustDomain is the SPIFFE trust domain of a server that is told no other.
const DefaultTrustDomain = "rollcall.internal"

// The limits of a certificate's lifetime.
const (
	ShortestCertificateLifetime = 5 * time.Second
	LongestCertificateLifetime  = 30 * 24 * time.Hour
)

// InboundPortLabel holds the port on which a workload's sidecar takes mutual TLS, at the workload's own address.
const InboundPortLabel = "rollcall.inbound-port"

// The files of an identity, relative to its directory. CurrentLink is renamed to replace all three at once.
const (
	CurrentLink     = "current"
	CertificateFile = CurrentLink + "/cert.pem"
	KeyFile         = CurrentLink + "/key.pem"
	RootsFile       = CurrentLink + "/roots.pem"
)

// SPIFFEID is the URI that an app's certificates name.
func SPIFFEID(trustDomain, app string) string {
	return "spiffe://" + trustDomain + "/app/" + strings.ToLower(app)
}

// InboundPort is 0 for a workload that has no inbound sidecar.
func (w *Workload) InboundPort() uint16 {
	text := w.Labels.Get(InboundPortLabel)
	if text == "" {
		return 0
	}
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil {
		return 0
	}
	return uint16(port)
}
