package snapshot

import (
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
)

// Source gives each proxy the resources meant for it.
type Source interface {
	// Open starts a scope for a node, or says what is wrong with the node's metadata.
	Open(node *corev3.Node) (Scope, error)
}

// Reader gives the resources meant for one proxy.
type Reader interface {
	// Get returns the latest resource, or nil if there is none. Endpoints always exist, if only empty.
	Get(ref Ref) *Resource
	// InWildcard reports whether a wildcard subscription holds the resource.
	InWildcard(ref Ref) bool
}

// Scope is the part of a Source that is meant for one proxy. One goroutine uses it at a time.
type Scope interface {
	Reader
	// AtOnce lends a Reader whose answers are all of one moment, so that it has whatever a resource of its needs.
	// Changes wait for read, which must be quick and use no scope but through that Reader.
	AtOnce(read func(Reader))
	// Profile describes the proxy to operators.
	Profile() Profile
	// Use notes that the proxy asks for a resource by name, or has it already, which may widen its wildcard. It reports
	// whether the name is that of a service or subset, whose resources proxies share. Others may be built for each proxy.
	Use(ref Ref) (known bool)
	// All returns what a wildcard subscription holds, sorted by name. The slice is shared.
	All(t Type) []*Resource
	// Watch asks for changes to a resource; call it before Get, so that none is missed.
	// Watching Wildcard reports, by its own name, each resource that joins, leaves or changes in All.
	Watch(ref Ref, by Watcher) Watch
	// Close is called once, when every watch has been stopped.
	Close()
}

// Watcher is told of each watched resource that may have changed, and when the cause happened.
type Watcher interface {
	// Changed is called from other goroutines, and must neither block nor call the scope.
	Changed(name string, at time.Time)
}

// Watch lasts until it is stopped, which is done once.
type Watch interface{ Stop() }
