package sidecar

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/identity/keeper"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/snapshot/bootstrap"
)

// Options describe a sidecar. Only App, Servers, Token, Transport and Log are required.
type Options struct {
	// App is the application that calls through it, and picks its entry in the policy.
	App   string
	Zone  string
	Views []string
	// OnDemand holds only the services that the application calls, in place of all.
	OnDemand bool

	// Servers are Rollcall's Eureka URLs. XDSAddrs, if there are none, are the default port on their hosts.
	Servers  []*url.URL
	XDSAddrs []string
	// CA, Cert and Key are files. Token is called for each start of Envoy.
	CA, Cert, Key string
	Token         func() (string, error)

	// Transport reaches Servers, with the credential.
	Transport http.RoundTripper

	// Port is the application's own, to which calls that arrive with mutual TLS at InboundPort are passed.
	// IP is the address under which it registers, if known.
	Port, InboundPort uint16
	IP                netip.Addr
	// ForAgent says that whoever runs the sidecar registers the application, and puts the inbound port in that
	// registration. Rollcall then keeps no port that would outlast them both. Unless InboundPort is set, the sidecar
	// runs with none if it is refused a certificate.
	ForAgent    bool
	IdentityDir string
	Supplied    keeper.SuppliedFiles

	Envoy     string
	Listen    netip.AddrPort
	AdminPort uint16

	Log *zap.Logger
}

// Validate names a flag that is wrong.
func (o Options) Validate() error {
	switch files := o.Supplied; {
	case strings.TrimSpace(o.App) == "":
		return errors.New("--app must be the application's name")
	case o.Port == 0 && (o.InboundPort != 0 || o.IP.IsValid()):
		return errors.New("--inbound-port and --ip are for calls coming in, and need --port")
	case o.Port != 0 && slices.Contains([]uint16{o.InboundPort, o.Listen.Port(), o.AdminPort}, o.Port):
		return errors.New("--port is the application's own, so --inbound-port, --listen and --admin-port must be others")
	case o.IP.IsValid() && !o.IP.IsGlobalUnicast() && !o.IP.IsLoopback():
		return errors.New("--ip must be the address under which the application registers")
	case files != keeper.SuppliedFiles{} && (files.Cert == "" || files.Key == "" || files.Roots == ""):
		return errors.New("--identity-cert, --identity-key and --identity-roots go together")
	}
	node, err := o.bootstrap()
	if err == nil {
		_, err = bootstrap.Render(node)
	}
	return err
}

// bootstrap uses TLS if anything suggests it, so that no guess sends a token in the clear.
func (o Options) bootstrap() (bootstrap.Options, error) {
	node := bootstrap.Options{
		Name: strings.TrimSpace(o.App), Zone: o.Zone, Views: o.Views, OnDemand: o.OnDemand, Listen: o.Listen,
		CAFile: o.CA, CertFile: o.Cert, KeyFile: o.Key,
	}
	plain := 0
	for _, addr := range o.XDSAddrs {
		addr, isPlain := strings.CutPrefix(strings.TrimSpace(addr), "http://")
		if node.Servers = append(node.Servers, addr); isPlain {
			plain++
		}
	}
	if plain > 0 {
		if plain < len(o.XDSAddrs) {
			return node, errors.New("--xds-addr: either every address starts with http://, for no TLS, or none does")
		}
		node.CAFile, node.CertFile, node.KeyFile = "", "", ""
		return node, nil
	}
	_, defaultPort, _ := net.SplitHostPort(bootstrap.DefaultServer)
	for _, server := range o.Servers {
		if server.Scheme == "https" && o.CA == "" {
			return node, fmt.Errorf("%s uses TLS, so Envoy needs --ca: your CA's file, or the system's, such as "+
				"/etc/ssl/certs/ca-certificates.crt. If the xDS port has no TLS, pass --xds-addr http://HOST:PORT", server.Host)
		}
		if len(o.XDSAddrs) == 0 {
			node.Servers = append(node.Servers, net.JoinHostPort(server.Hostname(), defaultPort))
		}
	}
	return node, nil
}

func (o Options) adminAPIs() (jsonapi.Servers, error) {
	var urls []string
	for _, server := range o.Servers {
		urls = append(urls, server.String())
	}
	return jsonapi.NewServers(urls, o.Transport)
}

// token falls back on the password in a server's URL, which is where Eureka clients put their token.
func (o Options) token() (string, error) {
	token, err := o.Token()
	for _, server := range o.Servers {
		if token == "" {
			token, _ = server.User.Password()
		}
	}
	return token, err
}
