package admin

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/xds"
)

func (a *API) summary() cluster.Summary {
	summary := cluster.Summary{
		Name: a.opts.Name, Version: a.opts.Version, Instances: a.opts.Registry.Listed(), PolicyDigest: a.digest.of(a.opts.Config()),
		NotReady: a.opts.Gate.Reason(), Restarted: a.inherited.Load() && time.Since(a.started) < xds.AbsenceRemembered,
	}
	connected := a.opts.XDS.Proxies()
	summary.Disconnected = a.countDisconnected(connected)
	for _, proxy := range connected {
		summary.Proxies.Add(cluster.StateOf(proxy.State))
	}
	return summary
}

func (a *API) clusterStatus(digest string) cluster.Status {
	status := a.cluster.Status()
	for i, member := range status.Members {
		status.Members[i].PolicyDiffers = member.PolicyDigest != "" && member.PolicyDigest != digest
	}
	return status
}

// policyDigest remembers the digest of what nodes should agree on: the policy and the views.
type policyDigest struct {
	mu     sync.Mutex
	config *config.Config
	digest string
}

func (d *policyDigest) of(c *config.Config) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.config != c {
		sum := sha256.New()
		_ = json.NewEncoder(sum).Encode([]any{c.Policy.Digest(), maps.Collect(maps.All(c.Views))}) // no views are as empty ones
		d.config, d.digest = c, hex.EncodeToString(sum.Sum(nil)[:6])
	}
	return d.digest
}
