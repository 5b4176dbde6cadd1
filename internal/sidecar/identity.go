package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"syscall"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/identity"
	"github.com/rollcall-mesh/rollcall/internal/identity/inbound"
	"github.com/rollcall-mesh/rollcall/internal/identity/keeper"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
)

// firstInboundPort is added to the last two digits of the application's port, so that a restart finds the same one.
const firstInboundPort = 17000

// reserveInbound listens on every address unless told which, since the application chooses the one it registers.
func (s *sidecar) reserveInbound() (err error) {
	if s.opts.Port == 0 {
		return nil
	}
	// A service that is started twice by mistake must not lead callers away from the one that runs.
	claim, taken := claimOnHost(claimName(strings.ToLower(s.node.Name) + " " + s.application().String()))
	if taken {
		return fmt.Errorf("another sidecar already takes calls for %s at %s", s.node.Name, s.application())
	} else if claim != nil {
		s.releases = append(s.releases, func() { claim.Close() })
	}
	port, tries := s.opts.InboundPort, 1
	if port == 0 {
		port, tries = firstInboundPort+s.opts.Port%100, portsToTry
		if s.opts.Port >= port && s.opts.Port < port+portsToTry {
			port = s.opts.Port + 1 // the application may not have opened its own yet
		}
	}
	reserveOn := func(ip netip.Addr) { s.inbound, err = reserve(netip.AddrPortFrom(ip, port), tries, "--inbound-port") }
	ip := s.opts.IP
	if ip.IsValid() {
		reserveOn(ip)
	} else if own := keeper.HostAddresses(); len(own) > 0 && !slices.ContainsFunc(own, func(a netip.Addr) bool { return a.Is4() && !a.IsLoopback() }) {
		ip = own[0]
	}
	// An address that is not this host's is one that a NAT leads here.
	if !s.opts.IP.IsValid() || errors.Is(err, syscall.EADDRNOTAVAIL) {
		if ip.Is6() && !ip.IsLoopback() {
			reserveOn(netip.IPv6Unspecified())
		} else {
			reserveOn(netip.IPv4Unspecified())
		}
	}
	return err
}

// application is where inbound calls go.
func (s *sidecar) application() netip.AddrPort {
	if s.opts.IP.IsLoopback() {
		return netip.AddrPortFrom(s.opts.IP, s.opts.Port)
	}
	return netip.AddrPortFrom(loopback, s.opts.Port)
}

// listener lists the host's addresses anew for each report, since they may change.
func (s *sidecar) listener() inbound.Sidecar {
	addresses := []netip.Addr{s.opts.IP}
	if !s.opts.IP.IsValid() {
		addresses = slices.DeleteFunc(keeper.HostAddresses(), func(ip netip.Addr) bool { return ip.Is4() != s.inbound.Addr().Is4() })
	}
	addresses = addresses[:min(len(addresses), inbound.MaxAddresses)]
	return inbound.Sidecar{Addresses: addresses, AppPort: s.opts.Port, Port: s.inbound.Port(), SelfRegistered: s.opts.ForAgent}
}

// obtainIdentity writes the files that Envoy starts with. A sidecar that is refused a certificate, and has been asked
// for nothing that needs one, goes on without.
func (s *sidecar) obtainIdentity(ctx context.Context) error {
	servers, err := s.opts.adminAPIs()
	if err != nil {
		return err
	}
	token, err := s.opts.token()
	if err != nil {
		return err
	}
	directory, err := keeper.OpenDirectory(s.opts.IdentityDir)
	if err != nil {
		return fmt.Errorf("no place for the key and the certificate; choose one with --identity-dir: %w", err)
	}
	s.releases = append(s.releases, directory.Close)
	optional := (s.opts.Port == 0 || s.opts.ForAgent && s.opts.InboundPort == 0) && s.opts.IdentityDir == "" && s.opts.Supplied == keeper.SuppliedFiles{}
	k := keeper.New(keeper.Options{
		App: s.node.Name, Name: fmt.Sprint(keeper.HostName(), ":", cmp.Or(s.opts.Port, s.listen.Port())), Directory: directory, Servers: servers,
		Supplied: s.opts.Supplied, Loaded: s.envoy.hasReloaded, Log: s.opts.Log,
		// xDS refuses an unknown token too, and once it is known the sidecar must not be left with no certificate.
		AwaitCredential: optional && token != "",
	})
	err = k.Start(ctx)
	if _, refused := errors.AsType[keeper.Refusal](err); refused && optional {
		s.opts.Log.Warn("running with no certificate, and so with no mutual TLS", zap.Error(err))
		s.refusal = err
		return nil
	} else if err != nil {
		return fmt.Errorf("no certificate for %s: %w", s.node.Name, err)
	}
	s.keeper, s.node.IdentityDir = k, directory.Path
	if s.opts.Port != 0 {
		s.node.InboundListen, s.node.InboundApp, s.node.InboundAddresses = s.inbound.AddrPort, s.application(), s.listener().Addresses
	}
	return nil
}

// issuerHasAppeared is asked once xDS has answered. A load balancer may say 404 while Rollcall restarts, and that
// must not leave a sidecar calling in plain text.
func (s *sidecar) issuerHasAppeared(ctx context.Context) bool {
	servers, err := s.opts.adminAPIs()
	if err != nil || !errors.Is(s.refusal, keeper.ErrNoIssuer) {
		return false
	}
	_, err = jsonapi.CallAny[identity.Bundle](ctx, servers, http.MethodGet, identity.RootsRoute, nil)
	return err == nil
}

// keepIdentity renews the files until the sidecar is released.
func (s *sidecar) keepIdentity() {
	if s.keeper == nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		s.keeper.Run(ctx)
	}()
	s.releases = append(s.releases, func() {
		cancel()
		<-ended
	})
}

// declareInbound comes once the listener is open and before the command starts, so that the application's first
// registration has the port.
func (s *sidecar) declareInbound(ctx context.Context) error {
	if !s.node.InboundListen.IsValid() {
		return nil
	}
	if err := s.keeper.Declare(ctx, s.listener); err != nil {
		return fmt.Errorf("cannot declare the inbound port: %w", err)
	}
	return nil
}
