// Package admin is the JSON API that the dashboard and the CLI share, and its client.
package admin

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/rollcall-mesh/rollcall/cmd/rollcall/access"
	"github.com/rollcall-mesh/rollcall/cmd/rollcall/config"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/store"
	"github.com/rollcall-mesh/rollcall/registry/warmup"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/xds"
)

// Options are the parts of a node that the API shows and acts on.
type Options struct {
	Name, Version string
	Guard         *access.Guard
	Config        func() *config.Config
	Gate          *warmup.Gate
	Registry      *registry.Registry
	Catalog       *catalog.Catalog
	XDS           *xds.Server

	// The rest are optional. Functions are called on each request and scrape, so they must not wait on the network.

	Store *store.Store
	// Cluster describes the other nodes.
	Cluster func() Cluster
	// Key, if set, lets other nodes that send it read this node's own reports, and nothing else: see Member.Key.
	Key string
	// Writer takes operators' changes in place of the registry, as on a mirror.
	Writer Writer
}

// Writer takes drains, undrains and evictions. It returns registry.ErrNotFound for an unknown instance.
type Writer interface {
	SetOverride(context.Context, registry.Key, registry.Status, registry.Origin) error
	RemoveOverride(context.Context, registry.Key, registry.Origin) error
	Cancel(context.Context, registry.Key, registry.Origin) error
}

// Mode says where a node's state lives.
type Mode string

// The modes. An etcd fleet that also has peers is in Etcd mode.
const (
	Single Mode = "single"
	Etcd   Mode = "etcd"
	Peer   Mode = "peer"
	Mirror Mode = "mirror"
)

// Cluster is what a node knows of the others.
type Cluster struct {
	Mode Mode `json:"mode"`
	// Problem says why this node's copy may be out of date: etcd or the mirrored server is out of reach, say.
	Problem string `json:"problem,omitempty"`
	// SyncedAt is when the copy was last known to match etcd or the mirrored server.
	SyncedAt time.Time `json:"syncedAt,omitzero"`
	// Members leaves out this node.
	Members []Member `json:"members"`
}

// Member is another node, or the server that a mirror follows.
type Member struct {
	// Name may be left empty: the API asks each node for its name, version and policy digest.
	Name string `json:"name"`
	// URL is the root of its Eureka port, with no credentials: http://10.0.0.2:8761.
	URL string `json:"url"`
	// Foreign marks a server that shares no proxies with this cluster: a Java peer, or whatever is mirrored.
	// It is not asked anything, and is assumed to have callers and a response cache.
	Foreign bool `json:"foreign,omitempty"`
	// Problem is empty while exchanges with it succeed. It must hold no secret.
	Problem     string    `json:"problem,omitempty"`
	LastContact time.Time `json:"lastContact,omitzero"`

	// A member is asked with this node's own means, never with a caller's. User is for a URL that the operator
	// configured with it. Key is for a URL learnt from a shared store: it is the Options.Key that the member
	// published beside that URL, so whoever forges a member is sent only what they wrote themselves.
	User      *url.Userinfo     `json:"-"`
	Key       string            `json:"-"`
	Transport http.RoundTripper `json:"-"`

	// The API fills in the rest.
	Version       string `json:"version,omitempty"`
	PolicyDigest  string `json:"policyDigest,omitempty"`
	PolicyDiffers bool   `json:"policyDiffers,omitempty"`
	Instances     int    `json:"instances"`
	Proxies       Tally  `json:"proxies"`
}

// Tally counts proxies by state.
type Tally struct {
	InSync    int `json:"inSync"`
	Behind    int `json:"behind"`
	Rejecting int `json:"rejecting"`
}
