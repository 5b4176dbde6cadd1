package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"unique"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// Candidate is a workload, parsed once for all that routing needs.
type Candidate struct {
	*workload.Workload
	parsed
	// Port and TLS repeat the workload's, so that sorting a large service stays in the processor's cache.
	Port uint16
	TLS  bool
	// Suspect endpoints are checked by each proxy, and get its traffic only while they answer.
	Suspect bool
	// Contested is set by the catalog once another candidate may have the same address and port.
	Contested bool
	// plain says that its address is an endpoint unless it is contested, which spares a rebuild from reading the workload.
	plain bool
	// remote says that it has a Region, for the same reason.
	remote    bool
	encodings atomic.Pointer[encoding]
}

// parsed is the part of a Candidate that can be compared. Its fields are in order of size, to leave no gaps.
type parsed struct {
	ipAddr, hostName address.Host
	ZoneName         string
	healthPath       string
	Weight           uint32
	// GRPCPort is the workload's port unless a label names another.
	GRPCPort, healthPort uint16
	// MeshPort is that of its inbound sidecar, or 0.
	MeshPort uint16
	// Suspicion is set by the catalog, on proxies' reports.
	Suspicion Suspicion
}

// NewCandidate parses a workload.
func NewCandidate(w *workload.Workload) *Candidate {
	c := &Candidate{Workload: w, Port: w.Port, TLS: w.TLS, remote: w.Region != ""}
	c.ipAddr, _ = address.ParseHost(w.Address)
	c.hostName, _ = address.ParseHost(w.HostName)
	c.Suspect, c.GRPCPort = w.Doubt != "", w.Port
	if port, ok := address.ParsePort(cmp.Or(w.Labels.Get("gRPC_port"), w.Labels.Get("gRPC.port"))); ok {
		c.GRPCPort = port
	}
	if address.IsName(w.App) { // no other app can have a certificate
		c.MeshPort = w.InboundPort()
	}
	// Instances share the text, so that a rebuild does not fetch each one's own from memory.
	c.ZoneName = unique.Make(foldZone(validText(w.Zone))).Value()
	// As in Spring Cloud LoadBalancer, a weight that is missing, malformed or below 1 is 1.
	weight, _ := strconv.ParseInt(cmp.Or(strings.TrimSpace(w.Labels.Get("weight")), "1"), 10, 32)
	c.Weight = uint32(max(weight, 1))
	c.parseHealthURL()
	c.plain = w.Unfit == "" && c.ipAddr.IP.IsValid() && address.Check(c.ipAddr.IP, w.Registrant) == nil
	return c
}

// StaticCandidates returns the endpoints that a policy lists.
func StaticCandidates(service string, endpoints []policy.Endpoint) []*Candidate {
	var candidates []*Candidate
	for _, endpoint := range endpoints {
		host, port, _ := address.ParseHostPort(endpoint.Address)
		candidates = append(candidates, NewCandidate(&workload.Workload{
			Key: workload.Key{ID: endpoint.Address}, Services: []string{service},
			Labels: workload.LabelsOf(endpoint.Metadata), Zone: endpoint.Metadata["zone"],
			Address: host.String(), HostName: host.String(), Port: port, TLS: endpoint.TLS, Up: true, EveryAddress: true,
		}))
	}
	return candidates
}

// parseHealthURL ignores the URL's host: a check goes to the endpoint's own address.
func (c *Candidate) parseHealthURL() {
	health, err := url.Parse(c.HealthURL)
	if c.HealthURL == "" || err != nil {
		return
	}
	defaultPort := "80"
	if c.TLS {
		defaultPort = "443"
	}
	health.RawQuery = health.Query().Encode()
	if port, ok := address.ParsePort(cmp.Or(health.Port(), defaultPort)); ok {
		c.healthPort = port
		// A URL with no path from its root names no check. The agent registers one, because some readers need a URL.
		if strings.HasPrefix(health.EscapedPath(), "/") {
			c.healthPath = health.RequestURI()
		}
	}
}

// Host is what a service with the policy connects to. It is zero if that field is unusable.
func (c *Candidate) Host(p *policy.Service) address.Host {
	if p.Address == policy.ByHostName {
		return c.hostName
	}
	return c.ipAddr
}

// Compare orders instances as their endpoints mostly are, by address and port. Only two states of one are equal.
func (c *Candidate) Compare(other *Candidate) int {
	if order := cmp.Or(c.ipAddr.IP.Compare(other.ipAddr.IP), cmp.Compare(c.Port, other.Port)); order != 0 {
		return order
	}
	return c.Key.Compare(other.Key)
}

// AppName is the instance's app as its certificate names it.
func (c *Candidate) AppName() string { return strings.ToLower(c.App) }

// HasGRPCPort reports whether gRPC calls go to a port of their own.
func (c *Candidate) HasGRPCPort() bool { return c.GRPCPort != c.Port }

// Hosts returns what Host can, whatever the policy.
func (c *Candidate) Hosts() [2]address.Host { return [2]address.Host{c.ipAddr, c.hostName} }

// Has reports whether the instance has all the labels that define a subset.
func (c *Candidate) Has(labels map[string]string) bool {
	for key, value := range labels {
		if c.Labels.Get(key) != value {
			return false
		}
	}
	return true
}

// RoutesLike reports whether two states of one instance make the same endpoint, silence and other instances aside.
func (c *Candidate) RoutesLike(other *Candidate) bool {
	if c.Unfit != "" || other.Unfit != "" {
		return c.Unfit != "" && other.Unfit != ""
	}
	return c.parsed == other.parsed && c.Port == other.Port && c.TLS == other.TLS &&
		c.Registrant == other.Registrant && c.Labels == other.Labels
}

// Displaces reports whether c, which claimed the same address and port later, shows that the earlier workload is
// no longer there. Two with the same services need no such rule: they make one endpoint.
func (c *Candidate) Displaces(earlier *Candidate) bool {
	return !c.Imported && !earlier.Imported && !slices.Equal(c.Services, earlier.Services) &&
		!slices.Contains(earlier.SharesPortWith, c.App) && !slices.Contains(c.SharesPortWith, earlier.App)
}

// unfit says why the instance cannot be an endpoint, going by its own record.
func (c *Candidate) unfit(p *policy.Service) error {
	if c.Unfit != "" {
		return errors.New(c.Unfit)
	}
	if c.Host(p) != (address.Host{}) {
		return nil
	}
	field, text := "ipAddr", c.Address
	if p.Address == policy.ByHostName {
		field, text = "hostName", c.HostName
	}
	_, err := address.ParseHost(text)
	return fmt.Errorf("its %s %w", field, err)
}

// validText makes a client's text fit for a protobuf string.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
