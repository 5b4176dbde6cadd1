package admin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/config"
)

const (
	surveyInterval      = 5 * time.Second
	departureRemembered = 5 * time.Minute
)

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

// nodeReport is what each node tells the others of itself.
type nodeReport struct {
	Name         string `json:"name"`
	Version      string `json:"version"`
	PolicyDigest string `json:"policyDigest"`
	Instances    int    `json:"instances"`
	Proxies      Tally  `json:"proxies"`
}

func (a *API) describeNode(context.Context, url.Values) (nodeReport, error) { return a.node(), nil }

func (a *API) node() nodeReport {
	report := nodeReport{
		Name: a.opts.Name, Version: a.opts.Version, Instances: a.opts.Registry.Len(),
		PolicyDigest: a.digest.of(a.opts.Config()),
	}
	for _, proxy := range a.opts.XDS.Proxies() {
		report.Proxies.add(stateOf(proxy.State))
	}
	return report
}

// members holds each member's last answer, by URL.
type members struct {
	mu   sync.Mutex
	last map[string]answer[nodeReport]
	left []departure
}

// departure is a node that has left the cluster. Until its proxies and callers reach another, no node knows of them.
type departure struct {
	name string
	at   time.Time
}

// noteDepartures returns the recent ones, having compared the members with those that were last asked.
func (a *API) noteDepartures(current []Member) []departure {
	m := &a.members
	m.mu.Lock()
	defer m.mu.Unlock()
	for address, last := range m.last {
		if slices.ContainsFunc(current, func(member Member) bool { return member.URL == address }) {
			continue
		}
		delete(m.last, address)
		// A peer lists its own URL until it has recognised itself there.
		if name := last.value.Name; name != "" && name != a.opts.Name {
			m.left = append(m.left, departure{name, time.Now()})
		}
	}
	m.left = slices.DeleteFunc(m.left, func(d departure) bool { return time.Since(d.at) > departureRemembered })
	return slices.Clone(m.left)
}

func (a *API) survey(ctx context.Context) {
	current := a.opts.Cluster().Members
	a.noteDepartures(current)
	answers := askAll[nodeReport](ctx, current, "local/node", nil)
	a.members.mu.Lock()
	defer a.members.mu.Unlock()
	next := make(map[string]answer[nodeReport], len(answers))
	for _, answer := range answers {
		if answer.err != nil {
			answer.value = nodeReport{Name: a.members.last[answer.member.URL].value.Name}
		}
		next[answer.member.URL] = answer
	}
	a.members.last = next
}

// cluster adds what the members last said of themselves.
func (a *API) cluster() Cluster {
	cluster, digest := a.opts.Cluster(), a.digest.of(a.opts.Config())
	cluster.Members = append([]Member{}, cluster.Members...)
	a.members.mu.Lock()
	defer a.members.mu.Unlock()
	for i := range cluster.Members {
		member := &cluster.Members[i]
		var last answer[nodeReport]
		if !member.Foreign {
			last = a.members.last[member.URL]
		}
		member.Name = cmp.Or(last.value.Name, member.Name, member.URL)
		member.Version, member.PolicyDigest = last.value.Version, last.value.PolicyDigest
		member.Instances, member.Proxies = last.value.Instances, last.value.Proxies
		member.PolicyDiffers = member.PolicyDigest != "" && member.PolicyDigest != digest
		if last.err != nil {
			member.Problem = cmp.Or(member.Problem, last.err.Error())
		}
	}
	slices.SortFunc(cluster.Members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	return cluster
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
