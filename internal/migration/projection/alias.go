package projection

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

// aliasPrefix starts the id of every Alias. A view leaves out any real instance that takes such an id.
const aliasPrefix = "rollcall-view:"

// hostMetadata says how to reach other ports of an instance's own host, which an Alias does not have.
var hostMetadata = []string{"management.scheme", "management.address", "management.port", "jmx.port"}

// Identity is how callers find a service. Its JSON form is stored, so a field's tag may not change.
type Identity struct {
	App string `json:"app"`
	// VIPs are spelt as instances spell them, since clients neither trim a VIP nor drop its port.
	VIPs []string `json:"vips,omitempty"`
	// Metadata is what all instances have in common, so that a caller which filters on it still finds the service.
	Metadata registry.Metadata `json:"metadata,omitzero"`
	// HealthPath is that of an instance's health URL, if that is on the port that a sidecar leads to.
	HealthPath string `json:"healthPath,omitempty"`
}

// IdentityOf sums up the instances of a service, of which there must be one.
func IdentityOf(service string, members []*registry.Entry, naming registry.Naming) Identity {
	identity := Identity{App: members[0].App}
	for _, member := range members {
		if strings.EqualFold(member.App, service) || member.App < identity.App && !strings.EqualFold(identity.App, service) {
			identity.App = member.App
		}
		// Any instance's path will do. Taking the greatest makes every node choose the same.
		identity.HealthPath = max(identity.HealthPath, healthPath(member))
		for vip := range strings.SplitSeq(member.VIPAddress, ",") {
			if leadsTo(vip, member, naming) == service {
				identity.VIPs = append(identity.VIPs, vip)
			}
		}
	}
	identity.Metadata = members[0].Metadata.Only(func(name, value string) bool {
		return !slices.Contains(hostMetadata, name) &&
			!slices.ContainsFunc(members, func(member *registry.Entry) bool { return member.Metadata.Get(name) != value })
	})
	slices.Sort(identity.VIPs)
	identity.VIPs = slices.Clone(slices.Compact(identity.VIPs))
	return identity
}

func healthPath(entry *registry.Entry) string {
	port, text := entry.Port, entry.HealthCheckURL
	if entry.SecurePort.Enabled {
		port, text = entry.SecurePort, cmp.Or(entry.SecureHealthCheckURL, text)
	}
	health, err := url.Parse(text)
	if err != nil || cmp.Or(health.Port(), map[string]string{"http": "80", "https": "443"}[health.Scheme]) != strconv.Itoa(port.Number) {
		return ""
	}
	return health.EscapedPath()
}

// leadsTo returns the service that one of an instance's VIPs stands for, if any.
func leadsTo(vip string, entry *registry.Entry, naming registry.Naming) string {
	switch names := registry.VIPNames(vip); {
	case len(names) == 0:
		return ""
	case naming == registry.ByApp:
		return entry.Services[0]
	default:
		return names[0]
	}
}

// Alias is the one instance that a view lists in place of a service's own.
type Alias struct {
	Identity
	Service string
	Host    string
	Port    uint16
}

func (a Alias) key() registry.Key { return registry.NewKey(a.App, aliasPrefix+a.Service) }

func (a Alias) equal(b Alias) bool {
	return a.key() == b.key() && a.Host == b.Host && a.Port == b.Port && slices.Equal(a.VIPs, b.VIPs) && a.Metadata == b.Metadata &&
		a.HealthPath == b.HealthPath
}

func (a Alias) entry(now time.Time) *registry.Entry {
	return &registry.Entry{
		Instance: &registry.Instance{
			Key:        a.key(),
			HostName:   a.Host,
			IPAddr:     a.Host,
			Status:     registry.Up,
			Port:       registry.Port{Number: int(a.Port), Enabled: true},
			SecurePort: registry.Port{Number: 443},
			CountryID:  1,
			DataCenter: registry.DataCenter{Name: "MyOwn"},
			VIPAddress: strings.Join(a.VIPs, ","),
			LastDirty:  now.UnixMilli(),
			// Spring Boot Admin fails on an instance that has none.
			HealthCheckURL: "http://" + net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port))) + a.HealthPath,
		},
		Status:       registry.Up,
		Metadata:     a.Metadata,
		RegisteredAt: now, UpdatedAt: now, UpAt: now,
	}
}
