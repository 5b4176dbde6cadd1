package server

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/region"
	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
)

// recallWait keeps an etcd that does not answer from holding up a start for a region's sake.
const recallWait = 3 * time.Second

// followRegions starts to copy each of the other regions. It must come before serveRegistry.
func (n *node) followRegions() error {
	remote := n.loader.Current().RemoteRegions()
	n.trustedRegions = map[string]*others{}
	for _, name := range slices.Sorted(maps.Keys(remote)) {
		given := remote[name]
		files := client.TLSFiles{CA: given.CA, Cert: given.Cert, Key: given.Key}
		reach := &others{subject: "region " + name, tls: files, passwordFile: given.PasswordFile}
		if err := n.reach(reach, given.URLs()); err != nil {
			return fmt.Errorf("region %s: %w", name, err)
		}
		followed := region.New(region.Options{
			Name: name, Own: strings.ToLower(n.settings.Region), Servers: reach.servers, Apps: given.Apps,
			Naming: registryOptions(n.settings).Naming, Log: n.log,
		})
		if given.Trust {
			n.trustedRegions[name] = reach
		}
		release := n.gate.Hold("copying region " + name)
		recall := n.keepRegion(name, followed)
		n.spawn(func(ctx context.Context) {
			followed.Run(ctx, func() {
				recall(ctx)
				release()
			})
		})
		n.regions = append(n.regions, followed)
	}
	return nil
}

// keepRegion makes a region's copy outlast a restart. recall puts the saved one in force, if there is no other.
func (n *node) keepRegion(name string, followed *region.Region) (recall func(context.Context)) {
	slot, err := n.slot("region-" + name)
	if err != nil {
		return func(context.Context) {} // a mirror with no data directory, which has been logged
	}
	lastView := n.keep(slot)
	lastView.BytesPerSecond = lastViewPerSecond
	lastView.Set(followed.LastView)
	followed.OnChange(lastView.Rewrite)
	return func(ctx context.Context) {
		if !followed.Status().SyncedAt.IsZero() {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, recallWait)
		defer cancel()
		_ = lastView.Recall(ctx, "the last copy of region "+name, followed.Recall)
	}
}

// serveRegions shows the regions to operators, and copies the roots of the trusted ones. It must come after serveIdentity.
func (n *node) serveRegions() error {
	n.api.ServeRegions(n.regions)
	own := strings.ToLower(n.settings.Region)
	for name, reach := range n.trustedRegions {
		switch {
		case own == "":
			return fmt.Errorf("regions.%s.trust needs --region, the name under which that region's root rotations wait for this one", name)
		case n.identity == nil:
			return fmt.Errorf("regions.%s.trust cannot be used on a mirror, which gives sidecars no roots", name)
		}
		n.spawn(func(ctx context.Context) { n.identity.FollowRegion(ctx, own, name, reach.adminAPIs()) })
	}
	if n.identity != nil {
		n.identity.KeepRegions(slices.Collect(maps.Keys(n.trustedRegions)))
		n.api.AddWarnings(n.untrustedFailover)
	}
	return n.metrics.Registry.Register(n.regions)
}

// untrustedFailover warns of a failover that cannot work, before the day on which it is needed. Certificates from the
// user's own issuer, or from elsewhere, may share a root with the other region's.
func (n *node) untrustedFailover() []admin.Warning {
	warning := admin.Warning{Kind: "region problem", Tone: admin.Bad, Title: "Calls cannot fail over to a region that is not trusted"}
	for _, r := range n.regions.Status() {
		if r.Inbound > 0 && n.trustedRegions[r.Name] == nil && n.settings.IssuerCert == "" &&
			slices.Contains(n.loader.Current().Policy.FailoverRegions(), r.Name) && n.identity.Health().Certificates > 0 {
			warning.Lines = append(warning.Lines, r.Name+": calls that fail over to its inbound sidecars will be refused; set trust in both regions")
		}
	}
	return []admin.Warning{warning}
}

func (n *node) listedRegions() eureka.Regions {
	listed := eureka.Regions{Own: strings.ToLower(n.settings.Region), Fallback: n.settings.RegionFallback}
	for _, followed := range n.regions {
		listed.Remote = append(listed.Remote, followed.Listed())
	}
	return listed
}

// withRegions adds the regions to the catalog's sources.
func (n *node) withRegions(sources ...workload.Source) []workload.Source {
	for _, followed := range n.regions {
		source := followed.Failover(n.loader.Current().Policy)
		n.reloaders = append(n.reloaders, func(next *config.Config) { source.SetPolicy(next.Policy) })
		sources = append(sources, source)
	}
	return sources
}
