package admin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/cmd/rollcall/access"
	"github.com/rollcall-mesh/rollcall/cmd/rollcall/config"
)

const (
	keyHeader      = "Rollcall-Node-Key"
	askTimeout     = 3 * time.Second
	surveyInterval = 5 * time.Second
)

// Unanswered is a node that is missing from a reply about the whole cluster.
type Unanswered struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`
}

// Question gathers every node's answer, this node's first.
type Question[T any] func(context.Context, url.Values) ([]T, []Unanswered, error)

// Share serves this node's answer to a question under local/NAME, and returns the means to put it to all nodes.
func Share[T any](a *API, name string, local Handler[T]) Question[T] {
	route := "local/" + name
	guarded := a.opts.Guard.Require(access.Read, local)
	a.mux.HandleFunc("GET "+Prefix+route, func(w http.ResponseWriter, r *http.Request) {
		if a.opts.Key != "" && subtle.ConstantTimeCompare([]byte(r.Header.Get(keyHeader)), []byte(a.opts.Key)) == 1 {
			local.ServeHTTP(w, r)
		} else {
			guarded.ServeHTTP(w, r)
		}
	})
	return func(ctx context.Context, query url.Values) ([]T, []Unanswered, error) {
		own, err := local(ctx, query)
		if err != nil {
			return nil, nil, err
		}
		answers, unanswered := []T{own}, []Unanswered{}
		for _, answer := range askAll[T](ctx, a.cluster().Members, route, query) {
			if answer.err != nil {
				unanswered = append(unanswered, Unanswered{answer.member.Name, answer.err.Error()})
			} else {
				answers = append(answers, answer.value)
			}
		}
		return answers, unanswered, nil
	}
}

type answer[T any] struct {
	member Member
	value  T
	err    error
}

func askAll[T any](ctx context.Context, members []Member, route string, query url.Values) []answer[T] {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	members = slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return m.Foreign })
	answers := make([]answer[T], len(members))
	var asking sync.WaitGroup
	for i, member := range members {
		asking.Go(func() {
			client := &Client{URL: member.URL, User: member.User, Transport: member.Transport, clusterKey: member.Key}
			value, err := Get[T](ctx, client, route, query)
			answers[i] = answer[T]{member, value, err}
		})
	}
	asking.Wait()
	return answers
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
}

func (a *API) survey(ctx context.Context) {
	answers := askAll[nodeReport](ctx, a.opts.Cluster().Members, "local/node", nil)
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
