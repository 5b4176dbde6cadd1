// Package sidecar runs Envoy beside an application, and tells the application where it is.
package sidecar

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/identity/keeper"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/bootstrap"
)

const (
	pollInterval = 20 * time.Millisecond
	// drainTimeout is within the 30 s after which Kubernetes kills a pod.
	drainTimeout = 20 * time.Second
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// sidecar keeps one Envoy running until it is stopped.
type sidecar struct {
	opts                   Options
	program                string
	node                   bootstrap.Options
	listen, admin, inbound reservation
	envoy                  admin
	// keeper is nil for a sidecar with no certificate, and refusal then says why.
	keeper  *keeper.Keeper
	refusal error
	// releases give up what the sidecar holds besides its ports. They run in reverse.
	releases []func()

	started time.Time
	// dialled are the clusters to which Envoy had connected when it was stopped.
	dialled []string

	ready, stopping wait.Milestone
	// ended is closed when Envoy has ended for good. If it was never ready, failure may say why.
	ended   chan struct{}
	failure error
}

var errIssuerAppeared = errors.New("the server said that it issues no certificates, and then that it does")

// interrupted is the error for a signal that came before Envoy was ready.
type interrupted struct{ signal os.Signal }

func (i interrupted) Error() string { return "stopped by " + i.signal.String() }

// start returns once Envoy can take calls, however long Rollcall takes to answer, unless a signal comes on stop.
// anyPort says that callers will be told the address, so that the default may give way to another.
func start(opts Options, anyPort bool, stop <-chan os.Signal) (*sidecar, error) {
	s := &sidecar{opts: opts, started: time.Now(), ready: wait.NewMilestone(), stopping: wait.NewMilestone(), ended: make(chan struct{})}
	version, err := s.prepare(anyPort)
	if err == nil {
		err = unlessStopped(stop, s.obtainIdentity)
	}
	if err != nil {
		s.release()
		return nil, err
	}
	s.keepIdentity()
	go s.supervise()
	err = unlessStopped(stop, func(ctx context.Context) error {
		select {
		case <-s.ready.Reached:
			if s.issuerHasAppeared(ctx) {
				return errIssuerAppeared
			}
			return s.declareInbound(ctx)
		case <-s.ended:
			return s.failure
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	if err != nil {
		s.stopping.Reach()
		<-s.ended
		return nil, err
	}
	fields := []zap.Field{zap.String("proxy", "http://"+s.proxy().String()), zap.Stringer("admin", s.admin)}
	if s.node.InboundListen.IsValid() {
		fields = append(fields, zap.Stringer("inbound", s.inbound))
		if !s.inbound.Addr().IsLoopback() {
			opts.Log.Info(fmt.Sprintf("other sidecars will call this one on TCP port %d, so firewalls and containers must let that through", s.inbound.Port()))
		}
	}
	opts.Log.Info("the sidecar is ready", append(fields, zap.String("node", s.node.ID), zap.String("envoy", version))...)
	return s, nil
}

// unlessStopped cancels the work if a signal comes first.
func unlessStopped(stop <-chan os.Signal, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = work(ctx)
	}()
	select {
	case <-done:
		return err
	case signal := <-stop:
		cancel()
		<-done
		return interrupted{signal}
	}
}

func (s *sidecar) prepare(anyPort bool) (version string, err error) {
	if s.node, err = s.opts.bootstrap(); err != nil {
		return "", err
	}
	if s.program, version, err = findEnvoy(s.opts.Envoy); err != nil {
		return "", err
	}
	// The next ports up, and not random ones: Rollcall builds listeners and routes once for proxies that are alike.
	listenTries, adminTries := 1, 1
	if anyPort && !s.opts.Listen.IsValid() {
		listenTries = portsToTry
	}
	if s.opts.AdminPort == 0 {
		adminTries = portsToTry
	}
	if s.listen, err = reserve(cmp.Or(s.opts.Listen, snapshot.DefaultListen(snapshot.Sidecar)), listenTries, "--listen"); err != nil {
		return "", err
	}
	adminAddr := netip.AddrPortFrom(loopback, cmp.Or(s.opts.AdminPort, bootstrap.DefaultAdminPort))
	if s.admin, err = reserve(adminAddr, adminTries, "--admin-port"); err != nil {
		return "", err
	}
	if err := s.reserveInbound(); err != nil {
		return "", err
	}
	s.claimSharedPorts()
	machine, _ := os.Hostname() // the random part is enough without it
	s.node.ID = fmt.Sprintf("%s:%s:%s", machine, s.node.Name, strings.ToLower(rand.Text()[:8]))
	s.node.Listen, s.node.AdminPort = s.listen.AddrPort, s.admin.Port()
	s.envoy = admin{s.admin.AddrPort, s.node.ID}
	return version, nil
}

func (s *sidecar) release() {
	for _, release := range slices.Backward(s.releases) {
		release()
	}
	s.inbound.release()
	s.listen.release()
	s.admin.release()
}

// proxy is where a program on this machine reaches the listener.
func (s *sidecar) proxy() netip.AddrPort {
	switch s.listen.Addr() {
	case netip.IPv4Unspecified():
		return netip.AddrPortFrom(loopback, s.listen.Port())
	case netip.IPv6Unspecified():
		return netip.AddrPortFrom(netip.IPv6Loopback(), s.listen.Port())
	default:
		return s.listen.AddrPort
	}
}

// environment returns the variables that send a command's calls through the sidecar. Those to the registry go
// direct, so that a Eureka client keeps its lease whatever becomes of Envoy.
func (s *sidecar) environment() []string {
	var registries []string
	for _, server := range s.opts.Servers {
		registries = append(registries, server.Hostname())
	}
	variables, kept := proxyVariables(os.Getenv, s.proxy(), registries)
	if kept != nil {
		s.opts.Log.Warn("the command keeps the proxy that is already set, and so bypasses the sidecar; unset it to call services by name",
			zap.Strings("variables", kept))
	}
	return variables
}

// stop ends Envoy after the calls in flight. Something arriving on hurry cuts that wait short.
func (s *sidecar) stop(hurry <-chan os.Signal) {
	s.drain(hurry)
	s.stopping.Reach()
	<-s.ended
}

// drain takes an admin port that does not answer for an Envoy that has no calls to finish.
func (s *sidecar) drain(hurry <-chan os.Signal) {
	if s.envoy.refuseNewCalls() != nil {
		return
	}
	slow, deadline := time.After(time.Second), time.After(drainTimeout)
	for {
		if busy, _ := s.envoy.busy(); !busy {
			return
		}
		select {
		case <-time.After(pollInterval):
			continue
		case <-slow:
			s.opts.Log.Info("waiting for calls in flight", zap.Duration("atMost", drainTimeout))
			continue
		case <-deadline:
		case <-hurry:
		}
		s.opts.Log.Warn("stopping Envoy with calls still in flight")
		return
	}
}
