// Package xds serves a snapshot.Source to Envoy and gRPC: ADS and the separate discovery services, each as
// state of the world and as delta. One engine does the work; the two variants only frame its messages.
//
// A stream is one RPC. It has a subscription for each resource type, and that has a watch for each resource.
// A proxy is the streams whose resources are ordered together.
//
// # States
//
// A watch's state is what the server has yet to do for it:
//
//	idle      → changed    the source says that the resource may have changed
//	idle      → requested  the client asks for it, or gets a cluster or listener that needs it
//	changed, requested
//	          → idle       it is sent, or turns out to be the same
//	          → held       it is a route table or listener; it is sent once its clusters are ready
//	          → retained   it is a cluster that has gone, and a route still names it
//	retained  → changed    the proxy's routes have changed
//	any       → dropped    the client no longer wants it, or neither has nor asks for it
//
// Apart from that, what was last sent is unanswered, accepted or rejected. A subscription has at most one
// unanswered response, and changes merge while they wait behind it.
//
// # Goroutines and locks
//
// A stream has a goroutine that reads, and the RPC's own that decides when it ends. The server's senders are shared.
//
// Locks are taken in this order: the proxy's, which guards its streams' subscriptions; the source's; a stream's inbox.
// The source calls only the inbox, so a slow proxy never holds it up. The lock of the absent proxies follows the
// proxy's. A quota's are taken last, and the server's is never held with another.
package xds
