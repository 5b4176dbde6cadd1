package snapshot

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

// The keys of a node's metadata. All are optional.
const (
	RoleKey      = keyPrefix + "role"
	AddressKey   = keyPrefix + "address"
	PortKey      = keyPrefix + "port"
	ServicesKey  = keyPrefix + "services"
	ViewsKey     = keyPrefix + "views"
	DiscoveryKey = keyPrefix + "discovery"

	// InboundAddressesKey lists the addresses under which an inbound sidecar's application may register. For its
	// prefix, a server that has no inbound listener to give refuses the node, which keeps its own and tries another.
	InboundAddressesKey = keyPrefix + "inbound-addresses"

	keyPrefix = "rollcall."

	// AdminPortKey turns passthrough on, by saying which port it must not reach.
	// It has another prefix because a server refuses a node with a key of its own that it does not know.
	AdminPortKey = "envoy.admin-port"
)

// The values of a Profile, and of ServicesKey where it is not a list of names.
const (
	Envoy = "envoy"
	GRPC  = "grpc"

	Sidecar   = "sidecar"
	Gateway   = "gateway"
	Proxyless = "proxyless"

	AllServices = "all"
	OnDemand    = "on-demand"
)

// XDSCluster is the static cluster by which an Envoy reaches Rollcall.
// Service names are lower-case, so no service can replace it and no Host can reach it.
const XDSCluster = "Rollcall"

// Discovery is how an Envoy fetches the resources that others refer to.
type Discovery string

// The values of DiscoveryKey.
const (
	ADS           Discovery = "ads"
	Separate      Discovery = "grpc"
	SeparateDelta Discovery = "delta-grpc"
)

// DefaultListen is where a proxy with the role listens, unless its node says otherwise.
func DefaultListen(role string) netip.AddrPort {
	if role == Gateway {
		return netip.MustParseAddrPort("127.0.0.1:8080")
	}
	return netip.MustParseAddrPort("127.0.0.1:15001")
}

// Profile is what a proxy's node says about it.
type Profile struct {
	// Client is "envoy" or "grpc".
	Client string
	Role   string
	Zone   string
	Listen netip.AddrPort

	Reports Reporting
	// Identified is set for a proxy that has a certificate of the mesh.
	Identified bool
	// InboundPort is where a sidecar takes mutual TLS, and InboundAddresses is as in Local. They are zero in a Class,
	// which sidecars share wherever they are.
	InboundPort      uint16
	InboundAddresses string
}

// Class is all that a proxy's resources depend on. Proxies with equal classes share them.
type Class struct {
	Profile
	// Name is the node's cluster, which picks its entry in the policy.
	Name      string
	Discovery Discovery
	// ChecksSuspects is set by any of Rollcall's metadata. An Envoy with none may have clusters of its own, whose
	// health checks must not be switched off for the endpoints that are not in doubt.
	ChecksSuspects bool
	// EjectsOutliers is set for the gRPC libraries whose outlier detection is known to be sound. With it, gRPC for
	// Java 1.86 loses calls, past their deadlines and for good, when their endpoint is removed.
	EjectsOutliers bool
	// services and views are sorted and joined by commas, so that classes can be compared.
	services, views string
	adminPort       uint16
	noExtraPorts    bool
	limitsStats     bool
	holdsUpgrades   bool
}

// ClassOf reads a node, or says what is wrong with its metadata.
func ClassOf(node *corev3.Node) (Class, error) {
	zone := foldZone(node.GetLocality().GetZone())
	identified := metadataText(node.GetMetadata().GetFields()[IdentityDirKey]) != ""
	if isGRPC(node) {
		agent := node.GetUserAgentName()
		ejects := agent == "gRPC Go" || strings.HasPrefix(agent, "gRPC C-core")
		return Class{Profile: Profile{Client: GRPC, Role: Proxyless, Zone: zone, Reports: ReportsCounts, Identified: identified}, Discovery: ADS, EjectsOutliers: ejects}, nil
	}
	class := Class{
		Profile:      Profile{Client: Envoy, Role: Sidecar, Zone: zone, Identified: identified},
		Name:         strings.ToLower(node.GetCluster()),
		Discovery:    ADS,
		noExtraPorts: strings.EqualFold(metadataText(node.GetMetadata().GetFields()[ExtraPortsKey]), "none"),
	}
	for key, value := range node.GetMetadata().GetFields() {
		if text := strings.ToLower(metadataText(value)); strings.HasPrefix(key, keyPrefix) {
			class.ChecksSuspects = true
			if err := class.set(key, text); err != nil {
				return Class{}, fmt.Errorf("node metadata %q: %w", key, err)
			}
		}
	}
	if value := node.GetMetadata().GetFields()[AdminPortKey]; value != nil {
		var err error
		if class.adminPort, err = parsePort(metadataText(value)); err != nil {
			return Class{}, fmt.Errorf("node metadata %q: %w", AdminPortKey, err)
		}
	}
	class.Reports, class.limitsStats = reportingOf(node)
	class.holdsUpgrades = node.GetUserAgentBuildVersion().GetVersion().GetMinorNumber() >= holdsUpgradesSince
	listen := DefaultListen(class.Role)
	class.Listen = netip.AddrPortFrom(cmp.Or(class.Listen.Addr(), listen.Addr()), cmp.Or(class.Listen.Port(), listen.Port()))
	return class, nil
}

func isGRPC(node *corev3.Node) bool {
	return strings.HasPrefix(strings.ToLower(node.GetUserAgentName()), GRPC) ||
		slices.Contains(node.GetClientFeatures(), "envoy.lb.does_not_support_overprovisioning")
}

func (c *Class) set(key, text string) (err error) {
	switch key {
	case RoleKey:
		c.Role, err = oneOf(text, Sidecar, Gateway)
	case DiscoveryKey:
		c.Discovery, err = oneOf(Discovery(text), ADS, Separate, SeparateDelta)
	case ServicesKey:
		c.services, err = nameList(text)
	case ViewsKey:
		c.views, err = nameList(text)
	case InboundAddressesKey: // LocalOf reads it
	case AddressKey:
		host, _ := address.ParseHost(text)
		if !host.IP.IsValid() {
			return fmt.Errorf("%q is not an IP address", text)
		}
		c.Listen = netip.AddrPortFrom(host.IP, c.Listen.Port())
	case PortKey:
		var number uint16
		number, err = parsePort(text)
		c.Listen = netip.AddrPortFrom(c.Listen.Addr(), number)
	default:
		_, err = oneOf(key, RoleKey, AddressKey, PortKey, ServicesKey, ViewsKey, DiscoveryKey)
	}
	return err
}

// metadataText reads a value the same whether or not it was quoted, and a list as its items with commas between.
func metadataText(value *structpb.Value) string {
	switch kind := value.GetKind().(type) {
	case *structpb.Value_NumberValue:
		return strconv.FormatFloat(kind.NumberValue, 'f', -1, 64)
	case *structpb.Value_ListValue:
		var items []string
		for _, item := range kind.ListValue.GetValues() {
			items = append(items, metadataText(item))
		}
		return strings.Join(items, ",")
	default:
		return strings.TrimSpace(value.GetStringValue())
	}
}

func parsePort(text string) (uint16, error) {
	number, ok := address.ParsePort(text)
	if !ok {
		return 0, fmt.Errorf("%q is not a port from 1 to 65535", text)
	}
	return number, nil
}

func oneOf[T ~string](value T, allowed ...T) (T, error) {
	if !slices.Contains(allowed, value) {
		return "", fmt.Errorf("%q is not one of %q", value, allowed)
	}
	return value, nil
}

func nameList(text string) (string, error) {
	names := strings.Split(text, ",")
	for i := range names {
		if names[i] = strings.TrimSpace(names[i]); !address.IsName(names[i]) {
			return "", fmt.Errorf("%q is not a name of %s", names[i], address.NameRule)
		}
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ","), nil
}

// foldZone ignores case, as Spring Cloud LoadBalancer and Ribbon do.
func foldZone(zone string) string { return strings.ToLower(strings.TrimSpace(zone)) }

// source tells a proxy where to fetch a resource that another refers to.
func (d Discovery) source() *corev3.ConfigSource {
	source := &corev3.ConfigSource{ResourceApiVersion: corev3.ApiVersion_V3}
	if d == ADS {
		source.ConfigSourceSpecifier = &corev3.ConfigSource_Ads{Ads: &corev3.AggregatedConfigSource{}}
		return source
	}
	api := &corev3.ApiConfigSource{
		ApiType:             corev3.ApiConfigSource_GRPC,
		TransportApiVersion: corev3.ApiVersion_V3,
		GrpcServices:        []*corev3.GrpcService{grpcService(XDSCluster, "")},
	}
	if d == SeparateDelta {
		api.ApiType = corev3.ApiConfigSource_DELTA_GRPC
	}
	source.ConfigSourceSpecifier = &corev3.ConfigSource_ApiConfigSource{ApiConfigSource: api}
	return source
}
