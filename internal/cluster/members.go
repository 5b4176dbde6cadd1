package cluster

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

const (
	surveyInterval      = 5 * time.Second
	departureRemembered = 5 * time.Minute
)

// Status is what a node knows of the others.
type Status struct {
	// Mode says where the state lives: single, etcd, peer or mirror.
	Mode string `json:"mode"`
	// Problem says why this node's copy may be out of date: etcd or the mirrored server is out of reach, say.
	Problem string `json:"problem,omitempty"`
	// SyncedAt is when the copy was last known to match etcd or the mirrored server.
	SyncedAt time.Time `json:"syncedAt,omitzero"`
	// Members leaves out this node.
	Members []Member `json:"members"`
}

// Member is another node, or the server that a mirror follows.
type Member struct {
	// Summary is what it last said of itself. It has a Name even if it has said nothing.
	Summary
	PolicyDiffers bool `json:"policyDiffers,omitempty"`
	// URL is the root of its Eureka port, with no credentials: http://10.0.0.2:8761.
	URL string `json:"url"`
	// Foreign marks a server that shares no proxies with this cluster: a Java peer, or whatever is mirrored.
	// It is not asked anything, and is assumed to have callers and a response cache.
	Foreign bool `json:"foreign,omitempty"`
	// Problem is empty while exchanges with it succeed. It must hold no secret.
	Problem     string    `json:"problem,omitempty"`
	LastContact time.Time `json:"lastContact,omitzero"`

	// A member is asked with this node's own means, never with a caller's. user is for a URL that the operator
	// configured with it. key is for a URL learnt from a shared store: it is the Options.Key that the member
	// published beside that URL, so whoever forges a member is sent only what they wrote themselves.
	user *url.Userinfo
	key  string
}

// Summary is what each node tells the others of itself.
type Summary struct {
	Name         string `json:"name"`
	Version      string `json:"version,omitempty"`
	PolicyDigest string `json:"policyDigest,omitempty"`
	Instances    int    `json:"instances"`
	Proxies      Tally  `json:"proxies"`
	// Disconnected counts the proxies that have lately left it, and are not known to have reached another node.
	Disconnected int `json:"disconnected,omitempty"`
	// Restarted says that it has lately started in a running fleet, so it knows nothing of proxies that have not come back.
	Restarted bool   `json:"restarted,omitempty"`
	NotReady  string `json:"notReady,omitempty"`
}

// Departure is a node that has left the cluster. Until its proxies and callers reach another, no node knows of them.
type Departure struct {
	Node string
	At   time.Time
}

// Departures returns the recent ones, having compared the members with those that were last asked.
func (c *Cluster) Departures() []Departure {
	current := c.opts.Backend().Members
	c.mu.Lock()
	defer c.mu.Unlock()
	for address, last := range c.surveyed {
		if slices.ContainsFunc(current, func(member registry.Member) bool { return member.URL == address }) {
			continue
		}
		delete(c.surveyed, address)
		// A peer lists its own URL until it has recognised itself there.
		if name := last.value.Name; name != "" && name != c.opts.Name {
			c.left = append(c.left, Departure{name, time.Now()})
		}
	}
	c.left = slices.DeleteFunc(c.left, func(d Departure) bool { return time.Since(d.At) > departureRemembered })
	return slices.Clone(c.left)
}

func (c *Cluster) survey(ctx context.Context) {
	c.Departures()
	answers := askAll[Summary](ctx, c, http.MethodGet, "node", nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	next := make(map[string]answer[Summary], len(answers))
	for _, answer := range answers {
		if answer.err != nil {
			answer.value = Summary{Name: c.surveyed[answer.member.URL].value.Name}
		}
		next[answer.member.URL] = answer
	}
	c.surveyed = next
}

// Status adds to the backend's status what each member last said of itself.
func (c *Cluster) Status() Status {
	backend := c.opts.Backend()
	status := Status{Mode: backend.Mode, Problem: backend.Problem, SyncedAt: backend.SyncedAt, Members: []Member{}}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range backend.Members {
		var last answer[Summary]
		if !m.Foreign {
			last = c.surveyed[m.URL]
		}
		if last.err != nil {
			m.Problem = cmp.Or(m.Problem, last.err.Error())
		}
		last.value.Name = cmp.Or(last.value.Name, m.Name, m.URL)
		status.Members = append(status.Members, Member{
			Summary: last.value, URL: m.URL, Foreign: m.Foreign, Problem: m.Problem, LastContact: m.LastContact, user: m.User, key: m.Key,
		})
	}
	slices.SortFunc(status.Members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	return status
}
