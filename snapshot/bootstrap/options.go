// Package bootstrap writes the files that point an Envoy or a gRPC client at Rollcall.
package bootstrap

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

// EDSOnly is the role of an Envoy that keeps its own configuration and takes only endpoints from Rollcall.
const EDSOnly = "eds-only"

// Defaults for Options.
const (
	DefaultServer    = "127.0.0.1:18000"
	DefaultAdminPort = snapshot.FirstAdminPort
)

// Options describe a node. The zero value is a sidecar beside a server on the same machine.
type Options struct {
	// Role is snapshot.Sidecar, snapshot.Gateway, snapshot.Proxyless or EDSOnly.
	Role string
	// ID tells proxies apart for operators. Name picks an entry in the policy.
	ID, Name string
	Zone     string
	// Servers are xDS addresses, as host:port.
	Servers []string

	// CAFile switches TLS on. These are paths on the node's machine.
	CAFile, CertFile, KeyFile string
	// TokenEnv names the variable in which Envoy finds its bearer token, which is thus not in the file.
	TokenEnv string

	Listen          netip.AddrPort
	AdminPort       uint16
	StateOfTheWorld bool
	OnDemand        bool
	Services, Views []string
	// NoExtraPorts leaves the ports of views, and local-ports, to another sidecar on the machine.
	NoExtraPorts bool

	// IdentityDir holds the node's certificate for mutual TLS, on its own machine.
	IdentityDir string
	// A sidecar takes mutual TLS at InboundListen, and forwards it to InboundApp. Its Name is then the app's.
	InboundListen, InboundApp netip.AddrPort
	// InboundAddresses are those under which the application may register. The default is that of InboundListen.
	InboundAddresses []netip.Addr
}

// Render returns YAML for Envoy, or JSON for proxyless gRPC.
func Render(options Options) ([]byte, error) {
	options.Role = cmp.Or(strings.ToLower(options.Role), snapshot.Sidecar)
	if err := options.check(); err != nil {
		return nil, err
	}
	options.Name = cmp.Or(options.Name, options.Role)
	options.ID = cmp.Or(options.ID, options.Name)
	if len(options.InboundAddresses) == 0 {
		options.InboundAddresses = []netip.Addr{options.InboundListen.Addr()}
	}
	if len(options.Servers) == 0 {
		options.Servers = []string{DefaultServer}
	}
	var servers []server
	for _, text := range options.Servers {
		host, port, err := address.ParseHostPort(text)
		if err != nil {
			return nil, fmt.Errorf("server: %w", err)
		}
		servers = append(servers, server{host, port})
	}
	if options.Role == snapshot.Proxyless {
		return renderGRPC(options, servers)
	}
	return renderEnvoy(options, servers)
}

type server struct {
	Host address.Host
	Port uint16
}

var variablePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func (o Options) check() error {
	for _, name := range slices.Concat(o.Services, o.Views) {
		if !address.IsName(name) {
			return fmt.Errorf("%q is not a name of %s", name, address.NameRule)
		}
	}
	roles := []string{snapshot.Sidecar, snapshot.Gateway, snapshot.Proxyless, EDSOnly}
	sidecar, proxyless := o.Role == snapshot.Sidecar, o.Role == snapshot.Proxyless
	switch {
	case !slices.Contains(roles, o.Role):
		return fmt.Errorf("role %q is not one of %s", o.Role, strings.Join(roles, ", "))
	case (o.CertFile == "") != (o.KeyFile == ""):
		return errors.New("a client certificate needs both its file and its key's")
	case o.CertFile != "" && o.CAFile == "":
		return errors.New("a client certificate needs TLS: give the CA that signed the server's certificate too")
	case o.TokenEnv != "" && !variablePattern.MatchString(o.TokenEnv):
		return errors.New("give the name of the variable that holds the token, such as ROLLCALL_TOKEN")
	case proxyless && o.TokenEnv != "":
		return errors.New("a gRPC bootstrap has no place for a token: use a client certificate")
	case proxyless && (o.Listen.IsValid() || o.AdminPort != 0):
		return errors.New("proxyless gRPC has no listener and no admin port")
	case o.Listen.IsValid() && o.Listen.Port() == 0:
		return errors.New("the listener needs a port from 1 to 65535")
	case o.Role == EDSOnly && len(o.Services) != 1:
		return errors.New("an eds-only bootstrap needs exactly one service")
	case !sidecar && (o.OnDemand || len(o.Views) > 0 || (o.Role != EDSOnly && len(o.Services) > 0)):
		return errors.New("only a sidecar chooses its services and views")
	case o.OnDemand && len(o.Services) > 0:
		return errors.New("a sidecar either lists its services or fetches them on demand; the policy can combine the two")
	case o.OnDemand && o.StateOfTheWorld:
		return errors.New("fetching services on demand needs delta xDS")
	case o.IdentityDir != "" && o.Role == EDSOnly:
		return errors.New("an eds-only Envoy has clusters of its own, which Rollcall cannot give a certificate")
	case o.IdentityDir != "" && !path.IsAbs(o.IdentityDir):
		return fmt.Errorf("the certificate's directory, %q, must be an absolute path", o.IdentityDir)
	case o.InboundListen.IsValid() || o.InboundApp.IsValid():
		return snapshot.Local{IdentityDir: o.IdentityDir, App: o.Name, Listen: o.InboundListen, Forward: o.InboundApp}.Check(o.Role)
	default:
		return nil
	}
}
