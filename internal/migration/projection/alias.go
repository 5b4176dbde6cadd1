package projection

import (
	"slices"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

// aliasPrefix starts the id of every Alias. A view leaves out any real instance that takes such an id.
const aliasPrefix = "rollcall-view:"

// portMetadata names other ports of an instance's own host, which an Alias does not have.
var portMetadata = []string{"management.port", "jmx.port"}

// Identity is how callers find a service. Its JSON form is stored, so a field's tag may not change.
type Identity struct {
	App string `json:"app"`
	// VIPs are spelt as instances spell them, since clients neither trim a VIP nor drop its port.
	VIPs []string `json:"vips,omitempty"`
	// Metadata is what all instances have in common, so that a caller which filters on it still finds the service.
	Metadata registry.Metadata `json:"metadata,omitzero"`
}

// IdentityOf sums up the instances of a service, of which there must be one.
func IdentityOf(service string, members []*registry.Entry, naming registry.Naming) Identity {
	identity := Identity{App: members[0].App}
	for _, member := range members {
		if strings.EqualFold(member.App, service) || member.App < identity.App && !strings.EqualFold(identity.App, service) {
			identity.App = member.App
		}
		for vip := range strings.SplitSeq(member.VIPAddress, ",") {
			if leadsTo(vip, member, naming) == service {
				identity.VIPs = append(identity.VIPs, vip)
			}
		}
	}
	identity.Metadata = members[0].Metadata.Only(func(name, value string) bool {
		return !slices.Contains(portMetadata, name) &&
			!slices.ContainsFunc(members, func(member *registry.Entry) bool { return member.Metadata.Get(name) != value })
	})
	slices.Sort(identity.VIPs)
	identity.VIPs = slices.Clone(slices.Compact(identity.VIPs))
	return identity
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
	return a.key() == b.key() && a.Host == b.Host && a.Port == b.Port && slices.Equal(a.VIPs, b.VIPs) && a.Metadata == b.Metadata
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
		},
		Status:       registry.Up,
		Metadata:     a.Metadata,
		RegisteredAt: now, UpdatedAt: now, UpAt: now,
	}
}
