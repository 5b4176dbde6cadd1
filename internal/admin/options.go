// Package admin is the JSON API that the dashboard and the CLI share.
package admin

import (
	"context"
	"net/http"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/xds"
)

// Options are the parts of a node that the API shows and acts on.
type Options struct {
	Name, Version string
	Guard         *auth.Guard
	Config        func() *config.Config
	Gate          *readiness.Gate
	Registry      *registry.Registry
	Catalog       *catalog.Catalog
	XDS           *xds.Server

	// Backend is called on each request and scrape.
	Backend func() registry.BackendStatus

	// The rest are optional.

	// Transport and Key are those of cluster.Options.
	Transport http.RoundTripper
	Key       string
	// Writer takes operators' changes in place of the registry, as on a mirror.
	Writer Writer
}

// Writer takes drains, undrains and evictions. It returns registry.ErrNotFound for an unknown instance.
type Writer interface {
	SetOverride(context.Context, registry.Key, registry.Status, registry.Origin) error
	RemoveOverride(context.Context, registry.Key, registry.Origin) error
	Cancel(context.Context, registry.Key, registry.Origin) error
}
