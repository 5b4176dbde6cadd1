// Package server assembles a running server from Rollcall's parts.
package server

import (
	"cmp"
	"context"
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
	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/backend/store"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/xds"
)

// node is a server being assembled, then run. Each file of this package wires in one part.
type node struct {
	name, version string
	settings      config.Settings
	loader        *config.Loader
	log           *zap.Logger
	gate          readiness.Gate

	// vouched is closed once a peer or the mirrored server has supplied the view, which ends a warm-up.
	vouched <-chan struct{}
	// deaf, if set, pauses a warm-up while the source of the view cannot be read.
	deaf func() bool
	// loaded, if set, is closed once state that loads in the background is in the registry.
	loaded <-chan struct{}
	// downtime is how long the node was stopped, as far as its store knows.
	downtime time.Duration

	eurekaListener, xdsListener net.Listener

	// Early steps adjust these before the parts are built from them.
	registryOptions registry.Options
	eurekaOptions   eureka.Options
	xdsOptions      xds.Options
	adminOptions    admin.Options
	operations      operations

	guard    *auth.Guard
	store    *store.Store // nil where the state lives elsewhere
	registry *registry.Registry
	eureka   *eureka.Handler
	catalog  *catalog.Catalog
	xds      *xds.Server
	// routes get each request before mux does, exactly as it was sent.
	routes []rawRoute
	mux    *http.ServeMux

	// servers stop first. tasks, which may be finishing the servers' last writes, stop next. closers run last, in reverse.
	servers   []func(context.Context) error
	tasks     []func(context.Context) error
	closers   []func()
	reloaders []func(*config.Config)
}

// Run serves until ctx is done, then stops gracefully. changeLog gets a line for each change to an instance.
func Run(ctx context.Context, loader *config.Loader, version string, log, changeLog *zap.Logger) error {
	n := &node{version: version, settings: loader.Current().Settings, loader: loader, log: log, mux: http.NewServeMux()}
	defer func() {
		for _, closer := range slices.Backward(n.closers) {
			closer()
		}
	}()
	if err := n.assemble(changeLog); err != nil {
		return err
	}
	log.Info("serving", zap.String("version", version), zap.Stringer("eureka", n.eurekaListener.Addr()),
		zap.Stringer("xds", n.xdsListener.Addr()), zap.Int("instances", n.registry.Len()))
	return n.run(ctx)
}

func (n *node) assemble(changeLog *zap.Logger) error {
	n.registryOptions = n.settings.RegistryOptions()
	n.registryOptions.Log = n.log
	if err := n.guardAccess(); err != nil {
		return err
	}
	if err := n.listen(); err != nil {
		return err
	}
	host, _ := os.Hostname()
	n.name = cmp.Or(n.settings.NodeName, fmt.Sprintf("%s:%d", host, n.eurekaListener.Addr().(*net.TCPAddr).Port))

	fill, err := n.openState()
	if err != nil {
		return err
	}
	n.observe()
	n.buildRegistry()
	if err := fill(); err != nil {
		return err
	}
	n.logEvents(changeLog)
	n.buildMesh()
	if err := n.serveAdmin(); err != nil {
		return err
	}
	n.serveViews()
	n.serveHTTP()
	n.spawn(trimMemory)
	n.spawn(func(ctx context.Context) {
		n.loader.Watch(ctx, n.log, func(next *config.Config) {
			for _, reload := range n.reloaders {
				reload(next)
			}
		})
	})
	return nil
}

func (n *node) buildRegistry() {
	n.registry = registry.New(n.registryOptions)
	// Leases stop with the servers: a heartbeat that can no longer arrive proves nothing.
	n.servers = append(n.servers, infallible(n.registry.Run))

	n.eurekaOptions.Registry, n.eurekaOptions.Gate, n.eurekaOptions.Log = n.registry, &n.gate, n.log
	n.eureka = eureka.NewHandler(n.eurekaOptions)
	n.routes = append(n.routes, rawRoute{n.eureka.Owns, n.guard.Authenticate(n.eureka)})
	n.closers = append(n.closers, n.eureka.Close)
}

func (n *node) buildMesh() {
	n.catalog = catalog.New(catalog.Options{Policy: n.loader.Current().Policy, Log: n.log}, n.registry)
	n.reloaders = append(n.reloaders, func(next *config.Config) { n.catalog.SetPolicy(next.Policy) })
	n.spawn(n.catalog.Run)
	n.gate.BeforeRelease = n.catalog.Settle

	n.xdsOptions.Source, n.xdsOptions.Gate, n.xdsOptions.Log, n.xdsOptions.Identifier = n.catalog, &n.gate, n.log, n.name
	n.xdsOptions.MaxConnectionAge = cmp.Or(n.settings.XDSMaxConnectionAge, -1)
	n.xds = xds.New(n.xdsOptions)
	n.servers = append(n.servers, func(ctx context.Context) error { return n.xds.Serve(ctx, n.guard.XDSListener(n.xdsListener)) })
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
