package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/rollcall-mesh/rollcall/internal/auth/access"
	"github.com/rollcall-mesh/rollcall/internal/quota"
)

// Options configure a Guard.
type Options struct {
	Config access.Config
	// AllowAnonymous gives anonymous callers every role, on any address, unless Config.Anonymous says otherwise.
	AllowAnonymous bool
	// EurekaAddr and XDSAddr are the addresses that will be listened on.
	EurekaAddr, XDSAddr string
	EurekaTLS, XDSTLS   TLSFiles
	// MaxConnections applies to each port. Zero derives it from the limit on open files.
	MaxConnections int
	Log            *zap.Logger
}

// Guard stands in front of both ports.
type Guard struct {
	opts Options
	log  *zap.Logger
	// sampled is for lines that a stranger can cause.
	sampled     *zap.Logger
	hostname    string
	eureka, xds *port

	memory  memoryPools
	replies largeReplies

	updating  sync.Mutex
	policy    atomic.Pointer[policy]
	checker   *checker
	sessions  sessions
	anonymous anonymousList
}

// New refuses settings that would leave a server more open than they seem to. It binds nothing.
func New(opts Options) (*Guard, error) {
	log := cmp.Or(opts.Log, zap.NewNop())
	hostname, _ := os.Hostname() // without one, allowed-hosts still works
	g := &Guard{
		opts: opts, log: log, hostname: strings.ToLower(hostname),
		sampled: log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
			return zapcore.NewSamplerWithOptions(core, time.Second, 10, 0)
		})),
		eureka:    &port{name: "eureka", flags: "--tls", addr: opts.EurekaAddr, files: opts.EurekaTLS},
		xds:       &port{name: "xds", flags: "--xds-tls", addr: opts.XDSAddr, files: opts.XDSTLS},
		memory:    newMemoryPools(quota.Memory()),
		replies:   largeReplies{byStart: map[*byte]*largeReply{}},
		checker:   newChecker(),
		sessions:  sessions{open: map[*session]struct{}{}},
		anonymous: anonymousList{callers: map[anonymousKey]*AnonymousCaller{}},
	}
	if err := opts.Config.Check(); err != nil {
		return nil, err
	}
	if opts.MaxConnections < 0 {
		return nil, errors.New("--max-connections cannot be negative")
	}
	p := newPolicy(opts.Config, g.mayOpen(opts.Config), nil)
	for _, port := range g.ports() {
		if err := g.checkPort(port, p); err != nil {
			return nil, err
		}
	}
	g.policy.Store(p)
	g.warn(p)
	return g, nil
}

func (g *Guard) ports() []*port { return []*port{g.eureka, g.xds} }

// mayOpen relies on checkPort, which lets only a loopback server start with neither the flag nor credentials.
func (g *Guard) mayOpen(config access.Config) bool {
	return g.opts.AllowAnonymous || len(config.Credentials) == 0
}

func (g *Guard) checkPort(port *port, p *policy) error {
	if _, _, err := net.SplitHostPort(port.addr); err != nil {
		return fmt.Errorf("--%s-addr: %w", port.name, err)
	}
	if !IsLoopback(port.addr) && len(p.byName) == 0 && !g.opts.AllowAnonymous {
		return fmt.Errorf("--%s-addr %s can be reached from other hosts, and no credentials are configured. "+
			"Either run `rollcall credential NAME --role ROLE` and add what it prints to the --config file, "+
			"or pass --allow-anonymous to let anyone who can connect read and change the registry", port.name, port.addr)
	}
	if port.files.ClientCA != "" && !p.takesCertificates() {
		return fmt.Errorf("%s-client-ca is set, but no entry in access.credentials lists certificates, so none would be needed; "+
			"`rollcall credential NAME --role ROLE --certificate IDENTITY` prints one", port.flags)
	}
	return port.load()
}

// IsLoopback reports whether only this host can reach a host:port. A name other than localhost might resolve to anything.
func IsLoopback(hostPort string) bool {
	host, _, _ := net.SplitHostPort(hostPort)
	addr, _ := netip.ParseAddr(host)
	return addr.IsLoopback() || strings.EqualFold(host, "localhost")
}

// Update applies a new config, and ends the streams that it no longer allows. Once access has been narrowed, what
// a config leaves out is refused: an emptied or half-written file must not bring back the open default.
func (g *Guard) Update(config access.Config) error {
	if err := config.Check(); err != nil {
		return err
	}
	g.updating.Lock()
	defer g.updating.Unlock()
	before := g.policy.Load()
	p := newPolicy(config, before.open && g.mayOpen(config), before.passwords)
	g.policy.Store(p)
	g.endRevoked()
	g.warn(p)
	return nil
}

func (g *Guard) warn(p *policy) {
	switch {
	case len(p.byName) == 0 && len(p.anonymous.roles) == 0:
		g.log.Warn("every caller is refused, since access has neither credentials nor anonymous roles; a reload never restores the open default")
	case p.open && len(p.byName) > 0:
		g.log.Warn("--allow-anonymous gives every role to callers without credentials; set access.anonymous to narrow that")
	}
	if p.takesCertificates() && g.eureka.files.ClientCA == "" && g.xds.files.ClientCA == "" {
		g.log.Warn("credentials list certificates, but none is asked for without --tls-client-ca or --xds-tls-client-ca")
	}
	for _, port := range g.ports() {
		if len(p.byToken)+len(p.passwords) > 0 && port.files.Cert == "" && !IsLoopback(port.addr) {
			g.log.Warn("secrets cross the network unencrypted", zap.String("port", port.name), zap.String("set", port.flags+"-cert"))
		}
	}
}

// Run reloads certificates until ctx is done.
func (g *Guard) Run(ctx context.Context) {
	var watchers sync.WaitGroup
	for _, port := range g.ports() {
		if port.files.Cert != "" {
			watchers.Go(func() { port.watch(ctx, g.log, g.endRevoked) })
		}
	}
	<-ctx.Done()
	watchers.Wait()
}
