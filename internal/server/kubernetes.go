package server

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/kubernetes"
	"github.com/rollcall-mesh/rollcall/internal/saved"
)

const (
	// kubernetesWait is how long a starting node waits for the API server before it turns to what it last imported.
	kubernetesWait = 10 * time.Second
	// lastViewPerSecond limits, in bytes, what pods or regions that keep changing add to etcd's history.
	lastViewPerSecond = 16 << 10
	// maxWarningLines keeps a status readable when hundreds of Services are wrong. The log has them all.
	maxWarningLines = 10
)

// joinKubernetes imports Services and publishes services, if that is asked for.
func (n *node) joinKubernetes() error {
	if !n.settings.Kubernetes {
		return nil
	}
	client, err := kubernetes.Connect(n.settings.Kubeconfig, n.version)
	if err != nil {
		return fmt.Errorf("--kubernetes: %w", err)
	}
	options := kubernetes.Options{
		Client: client, Registry: n.registry, OnImport: func() {},
		Endpoints: n.catalog.Endpoints, Ready: n.gate.Ready, Owner: n.settings.KubernetesOwner, Node: n.name, Log: n.log,
	}
	var lastView *saved.Value
	if slot, err := n.slot("kubernetes"); err == nil { // or this is a mirror with no data directory, which has been logged
		lastView = n.keep(slot)
		lastView.BytesPerSecond, options.OnImport = lastViewPerSecond, lastView.Rewrite
	}
	bridge := kubernetes.New(options, n.loader.Current().Namespaces)
	n.reloaders = append(n.reloaders, func(next *config.Config) { bridge.Configure(next.Namespaces) })
	n.spawn(bridge.Run)
	n.spawn(n.registry.KeepImportsOverridden)
	release := n.gate.Hold("reading Services from Kubernetes")
	n.spawn(func(ctx context.Context) {
		if n.loadKubernetes(ctx, bridge, lastView); ctx.Err() != nil {
			return
		}
		release()
		if lastView != nil {
			lastView.Set(bridge.LastView)
		}
	})
	n.api.AddFacts(func() []admin.Fact { return []admin.Fact{{Name: "kubernetes", Text: bridge.Status().String()}} })
	n.api.AddWarnings(func() []admin.Warning { return kubernetesWarnings(bridge.Status()) })
	return nil
}

// loadKubernetes returns once the node can serve without emptying a service. A node that has nothing to recall waits
// for the API server if others can serve meanwhile. One that is alone has imported nothing before, and goes on.
func (n *node) loadKubernetes(ctx context.Context, bridge *kubernetes.Bridge, lastView *saved.Value) {
	brief, cancel := context.WithTimeout(ctx, kubernetesWait)
	defer cancel()
	if bridge.AwaitLoad(brief) || !n.gate.AwaitRegistry(ctx) {
		return
	}
	if lastView != nil && lastView.Recall(ctx, "what was last imported from Kubernetes", bridge.Recall) == nil {
		n.log.Warn("Kubernetes has not answered, so what was last imported is in force", zap.Stringer("from", lastView))
		return
	}
	if !n.backend.standalone {
		bridge.AwaitLoad(ctx)
	}
}

func kubernetesWarnings(status kubernetes.Status) (warnings []admin.Warning) {
	add := func(kind string, tone admin.Tone, title string, lines []string) {
		if more := len(lines) - maxWarningLines; more > 0 {
			lines = append(lines[:maxWarningLines], fmt.Sprintf("and %d more, which the log lists", more))
		}
		if len(lines) > 0 {
			warnings = append(warnings, admin.Warning{Kind: kind, Tone: tone, Title: title, Lines: lines})
		}
	}
	add("kubernetes stale", admin.Bad, "Instances from Kubernetes may be out of date", status.Stale)
	add("kubernetes problem", admin.Caution, "Some Services are not imported or published as asked", status.Mistakes)
	return warnings
}
