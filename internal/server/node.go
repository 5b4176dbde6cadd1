// Package server assembles a running server from Rollcall's parts.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/metrics"
	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/internal/region"
	"github.com/rollcall-mesh/rollcall/internal/saved"
	"github.com/rollcall-mesh/rollcall/internal/traffic"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/xds"
)

// proxyWaitInCluster is how long a proxy waits at a node that is not ready before it is sent to try the next.
const proxyWaitInCluster = 5 * time.Second

// node is a server being assembled, then run. Each file of this package wires in one part.
type node struct {
	name, version string
	settings      config.Settings
	loader        *config.Loader
	log           *zap.Logger

	eurekaListener, xdsListener net.Listener
	// These are nil without --dns-addr.
	dnsListener net.Listener
	dnsPackets  net.PacketConn

	guard    *auth.Guard
	others   *others
	gate     *readiness.Gate
	metrics  *metrics.Metrics
	freezes  freezeFilter
	backend  backend
	load     registry.Load
	registry *registry.Registry
	catalog  *catalog.Catalog
	xds      *xds.Server
	api      *admin.API
	traffic  *traffic.Traffic
	regions  region.Regions
	// trustedRegions are those whose roots the sidecars get, by name.
	trustedRegions map[string]*others
	identities
	// routes get each request before mux does, exactly as it was sent.
	routes []rawRoute
	mux    *http.ServeMux

	// servers stop first. tasks, which may be finishing the servers' last writes, stop next. closers run last, in reverse.
	servers   []func(context.Context) error
	tasks     []func(context.Context) error
	closers   []func() error
	reloaders []func(*config.Config)
	kept      []*saved.Value
}

// Run serves until ctx is done, then stops gracefully. changeLog gets a line for each change to an instance.
func Run(ctx context.Context, loader *config.Loader, version string, log, changeLog *zap.Logger) (err error) {
	n := &node{
		version: version, settings: loader.Current().Settings, loader: loader, log: log,
		metrics: metrics.New(), mux: http.NewServeMux(),
	}
	defer func() {
		for _, closer := range slices.Backward(n.closers) {
			err = errors.Join(err, closer())
		}
	}()
	if err := n.assemble(ctx, changeLog); err != nil {
		return err
	}
	log.Info("serving", zap.String("version", version), zap.Stringer("eureka", n.eurekaListener.Addr()),
		zap.Stringer("xds", n.xdsListener.Addr()), zap.Int("instances", n.registry.Len()))
	return n.run(ctx)
}

func (n *node) assemble(ctx context.Context, changeLog *zap.Logger) (err error) {
	if err := n.guardAccess(); err != nil {
		return err
	}
	if err := n.reachOthers(); err != nil {
		return err
	}
	if err := n.keepPolicy(ctx); err != nil {
		return err
	}
	if err := n.listen(); err != nil {
		return err
	}
	host, _ := os.Hostname()
	n.name = cmp.Or(n.settings.NodeName, fmt.Sprintf("%s:%d", host, n.eurekaListener.Addr().(*net.TCPAddr).Port))
	n.gate = &readiness.Gate{WarmUp: n.settings.WarmUp, Loopback: n.onLoopback(), Log: n.log}
	if n.backend, err = n.openBackend(); err != nil {
		return err
	}
	n.closers = append(n.closers, n.backend.Close)

	if err := n.followRegions(); err != nil {
		return err
	}
	n.keepSidecars()
	eurekaOptions := n.serveRegistry()
	n.logEvents(changeLog)
	n.serveMesh()
	n.serveDNS()
	if err := n.serveAdmin(); err != nil {
		return err
	}
	n.serveTraffic()
	n.serveProtection()
	n.judgeRollouts()
	if err := n.serveIdentity(); err != nil {
		return err
	}
	if err := n.serveRegions(); err != nil {
		return err
	}
	if err := n.joinKubernetes(); err != nil {
		return err
	}
	n.serveViews(eurekaOptions)
	n.serveBackups()
	n.serveHTTP()
	n.spawn(trimMemory)
	n.spawn(collectEarly)
	n.spawn(n.followConfig)
	return nil
}

func (n *node) serveMesh() {
	n.catalog = catalog.New(catalog.Options{
		Policy: n.loader.Current().Policy, TrustDomain: n.settings.TrustDomain, Log: n.log,
		Called: func(app string) []string { return n.traffic.CalledBy(app) }, // traffic is made later, from the catalog
	}, n.withRegions(n.registry)...)
	n.reloaders = append(n.reloaders, func(next *config.Config) { n.catalog.SetPolicy(next.Policy) })
	n.spawn(n.catalog.Run)
	n.keepHosts()
	n.gate.BeforeOpen = n.catalog.Settle

	options := xds.Options{
		Source: n.catalog, Gate: n.gate, Log: n.log, Identifier: n.name,
		MaxConnectionAge: n.settings.XDSMaxConnectionAge, OnAcknowledged: n.metrics.Acknowledged,
		Caller:       auth.ActorOf,
		OnUnanswered: n.reportUnanswered, OnTraffic: n.reportTraffic,
		OnStopped: n.reportStopped,
	}
	if !n.backend.standalone {
		options.MaxGateWait = proxyWaitInCluster
	}
	n.xds = xds.New(options)
	n.servers = append(n.servers, n.serveGRPC)
}

// onClose adds a closer that cannot fail.
func (n *node) onClose(closer func()) {
	n.closers = append(n.closers, func() error {
		closer()
		return nil
	})
}

// spawn adds a task that cannot fail.
func (n *node) spawn(task func(context.Context)) { n.tasks = append(n.tasks, infallible(task)) }

func infallible(task func(context.Context)) func(context.Context) error {
	return func(ctx context.Context) error {
		task(ctx)
		return nil
	}
}

// run stops everything when ctx is done or any part fails.
func (n *node) run(ctx context.Context) error {
	all, serving := errgroup.WithContext(ctx)
	working, stopTasks := context.WithCancel(context.WithoutCancel(ctx))
	for _, task := range n.tasks {
		all.Go(func() error { return task(working) })
	}
	all.Go(func() error {
		defer stopTasks()
		servers, serving := errgroup.WithContext(serving)
		for _, server := range n.servers {
			servers.Go(func() error { return server(serving) })
		}
		<-serving.Done()
		n.log.Info("shutting down")
		return servers.Wait()
	})
	return all.Wait()
}
