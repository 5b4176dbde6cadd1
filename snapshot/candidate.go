package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"unique"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// Candidate is an instance, read once for all that routing needs. Only its cache of encodings changes.
type Candidate struct {
	*registry.Entry
	declared
	// plain says that its ipAddr is an endpoint whatever is around it, which spares a rebuild from reading the entry.
	plain bool
	// leasedAt is what RenewedAt was, in Unix nanoseconds, when the registration reached this node.
	leasedAt  int64
	encodings atomic.Pointer[encoding]
}

// declared is the part of a Candidate that can be compared. Its fields are in order of size, to leave no gaps.
type declared struct {
	ipAddr, hostName address.Host
	ZoneName         string
	healthPath       string
	Weight           uint32
	// Port is 0 if there is no usable one. GRPCPort is Port unless the metadata names another.
	Port, GRPCPort uint16
	healthPort     uint16
	up, TLS        bool
	// everyIP makes each address of a host name an endpoint, where an instance has only one.
	everyIP bool
}

// NewCandidate reads a registered instance.
func NewCandidate(entry *registry.Entry) *Candidate {
	c := &Candidate{Entry: entry, leasedAt: entry.RenewedAt().UnixNano()}
	c.up = entry.Status == registry.Up
	c.ipAddr, _ = address.ParseHost(entry.IPAddr)
	c.hostName, _ = address.ParseHost(entry.HostName)
	c.TLS = entry.SecurePort.Enabled
	if port := c.declaredPort(); port.Enabled && port.Number > 0 && port.Number <= math.MaxUint16 {
		c.Port = uint16(port.Number)
	}
	c.GRPCPort = c.Port
	if port, ok := address.ParsePort(cmp.Or(entry.Metadata.Get("gRPC_port"), entry.Metadata.Get("gRPC.port"))); ok {
		c.GRPCPort = port
	}
	// Instances share the text, so that a rebuild does not fetch each one's own from memory.
	c.ZoneName = unique.Make(foldZone(validText(entry.Zone()))).Value()
	// As in Spring Cloud LoadBalancer, a weight that is missing, malformed or below 1 is 1.
	weight, _ := strconv.ParseInt(strings.TrimSpace(entry.Metadata.Get("weight")), 10, 32)
	c.Weight = uint32(max(weight, 1))
	c.readHealthURL()
	c.plain = c.up && c.Port != 0 && !entry.Silent && c.ipAddr.IP.IsValid() && address.Check(c.ipAddr.IP, entry.Registrant) == nil
	return c
}

// Next reads the same instance's next entry.
func (c *Candidate) Next(entry *registry.Entry) *Candidate {
	next := NewCandidate(entry)
	if entry.RegisteredAt.Equal(c.RegisteredAt) {
		next.leasedAt = c.leasedAt
	}
	return next
}

// StaticCandidates returns the endpoints that a policy lists, as if they had registered.
func StaticCandidates(service string, endpoints []policy.Endpoint) []*Candidate {
	var candidates []*Candidate
	for _, endpoint := range endpoints {
		host, port, _ := address.ParseHostPort(endpoint.Address)
		c := NewCandidate(&registry.Entry{
			Instance: &registry.Instance{
				Key:        registry.Key{ID: endpoint.Address},
				HostName:   host.String(),
				IPAddr:     host.String(),
				Port:       registry.Port{Number: int(port), Enabled: true},
				SecurePort: registry.Port{Number: int(port), Enabled: endpoint.TLS},
			},
			Status:   registry.Up,
			Metadata: registry.MetadataOf(endpoint.Metadata),
			Services: []string{service},
		})
		c.everyIP = true
		candidates = append(candidates, c)
	}
	return candidates
}

func (c *Candidate) declaredPort() registry.Port {
	if c.TLS {
		return c.SecurePort
	}
	return c.Instance.Port
}

// readHealthURL takes the URL whose scheme is the endpoint's, because a check connects the way requests do.
// Its host is ignored: a check goes to the endpoint's own address.
func (c *Candidate) readHealthURL() {
	scheme, defaultPort := "http", "80"
	if c.TLS {
		scheme, defaultPort = "https", "443"
	}
	for _, text := range []string{c.SecureHealthCheckURL, c.HealthCheckURL} {
		if !strings.HasPrefix(text, scheme+"://") {
			continue
		}
		if parsed, err := url.Parse(text); err == nil {
			parsed.RawQuery = parsed.Query().Encode()
			if port, ok := address.ParsePort(cmp.Or(parsed.Port(), defaultPort)); ok {
				c.healthPath, c.healthPort = parsed.RequestURI(), port
				return
			}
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

// Compare orders instances as their endpoints mostly are, by ipAddr and port. Only two states of one are equal.
func (c *Candidate) Compare(other *Candidate) int {
	if order := cmp.Or(c.ipAddr.IP.Compare(other.ipAddr.IP), cmp.Compare(c.Port, other.Port)); order != 0 {
		return order
	}
	return c.Key.Compare(other.Key)
}

// Hosts returns what Host can, whatever the policy.
func (c *Candidate) Hosts() [2]address.Host { return [2]address.Host{c.ipAddr, c.hostName} }

// Has reports whether the instance has all the metadata that defines a subset.
func (c *Candidate) Has(metadata map[string]string) bool {
	for key, value := range metadata {
		if c.Metadata.Get(key) != value {
			return false
		}
	}
	return true
}

// RoutesLike reports whether two states of one instance make the same endpoint, other instances aside.
func (c *Candidate) RoutesLike(other *Candidate) bool {
	if !c.up || !other.up {
		return c.up == other.up
	}
	return c.declared == other.declared && c.Registrant == other.Registrant && c.Metadata == other.Metadata
}

// Displaces reports whether c, at the same address and port, shows that a silent instance is no longer there.
// One that renewed after c had registered is another app in the same process.
func (c *Candidate) Displaces(silent *Candidate) bool {
	lastHeard := silent.RenewedAt()
	if lastHeard.UnixNano() == silent.leasedAt && !c.Silent {
		lastHeard = silent.RegisteredAt // a restart of this server gave it a new lease, which it has never renewed
	}
	return silent.Silent && c != silent && c.RegisteredAt.After(lastHeard)
}

// unfit says why the instance cannot be an endpoint, going by its own record.
func (c *Candidate) unfit(p *policy.Service) error {
	if c.up && c.Port != 0 && c.Host(p) != (address.Host{}) {
		return nil
	}
	switch port := c.declaredPort(); {
	case !c.up:
		return fmt.Errorf("its status is %s", c.Status)
	case !port.Enabled:
		return errors.New("neither its port nor its secure port is enabled")
	case c.Port == 0:
		return fmt.Errorf("its port, %d, is not from 1 to 65535", port.Number)
	}
	field, text := "ipAddr", c.IPAddr
	if p.Address == policy.ByHostName {
		field, text = "hostName", c.HostName
	}
	_, err := address.ParseHost(text)
	return fmt.Errorf("its %s %w", field, err)
}

// validText makes a client's text fit for a protobuf string.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
