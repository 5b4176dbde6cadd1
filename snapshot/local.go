package snapshot

import (
	"errors"
	"fmt"
	"net/netip"
	"path"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

// The keys of a node's metadata that describe its own machine. Like AdminPortKey, they lack Rollcall's prefix.
const (
	// IdentityDirKey names the directory that holds the proxy's certificate.
	IdentityDirKey = "identity.dir"
	// InboundListenKey is where a sidecar takes mutual TLS, and InboundAppKey where it forwards that to.
	InboundListenKey = "inbound.listen"
	InboundAppKey    = "inbound.app"
	// ExtraPortsKey, set to "none", keeps a sidecar from opening the ports of views and local-ports.
	ExtraPortsKey = "sidecar.extra-ports"
)

// Local is the part of a node that differs between the proxies of one class.
type Local struct {
	IdentityDir string
	// App is the lower-case name of the application behind an inbound sidecar. It is empty for other proxies.
	App             string
	Listen, Forward netip.AddrPort
	// Addresses is the value of InboundAddressesKey, joined by commas.
	Addresses string
}

// AppAddresses are those at which an inbound sidecar looks for its application, in order. One that does not listen on
// loopback is at the address that it registers, which is the sidecar's too.
func (l Local) AppAddresses() []netip.Addr {
	if own := l.Listen.Addr(); !own.IsUnspecified() && own != l.Forward.Addr() {
		return []netip.Addr{l.Forward.Addr(), own}
	}
	return []netip.Addr{l.Forward.Addr()}
}

// LocalOf reads a node of the class, or says what is wrong with its metadata.
func LocalOf(fields map[string]*structpb.Value, class Class) (local Local, err error) {
	if class.Role == Proxyless {
		return local, nil // its bootstrap names its files
	}
	local.IdentityDir = metadataText(fields[IdentityDirKey])
	if class.Identified && !path.IsAbs(local.IdentityDir) {
		return local, fmt.Errorf("node metadata %q: %q is not an absolute path", IdentityDirKey, local.IdentityDir)
	}
	if fields[InboundListenKey] == nil && fields[InboundAppKey] == nil {
		return local, nil
	}
	local.App, local.Addresses = class.Name, metadataText(fields[InboundAddressesKey])
	for key, into := range map[string]*netip.AddrPort{InboundListenKey: &local.Listen, InboundAppKey: &local.Forward} {
		if *into, err = netip.ParseAddrPort(metadataText(fields[key])); err != nil {
			return local, fmt.Errorf("node metadata %q: %q is not IP:port", key, metadataText(fields[key]))
		}
	}
	return local, local.Check(class.Role)
}

// Check says why a proxy with the role could not take inbound calls as described.
func (l Local) Check(role string) error {
	switch {
	case role != Sidecar:
		return errors.New("only a sidecar takes inbound calls")
	case l.IdentityDir == "":
		return errors.New("a sidecar that takes inbound calls needs the directory of its certificate")
	case !address.IsName(l.App):
		return fmt.Errorf("a sidecar that takes inbound calls must be named after its app, with %s", address.NameRule)
	case l.Listen.Port() == 0 || l.Forward.Port() == 0:
		return errors.New("a sidecar that takes inbound calls needs an IP:port to listen on, and the application's")
	case l.Listen == l.Forward:
		return fmt.Errorf("the sidecar and the application cannot both listen on %s", l.Listen)
	default:
		return nil
	}
}
