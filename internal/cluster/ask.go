package cluster

import (
	"context"
	"crypto/subtle"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
)

// Prefix comes before the routes by which nodes ask each other.
const Prefix = jsonapi.Prefix + localRoutes

const (
	localRoutes = "local/"
	keyHeader   = "Rollcall-Node-Key"
	askTimeout  = 3 * time.Second
)

// Unanswered is a node that is missing from a reply about the whole cluster.
type Unanswered struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`
}

func (u Unanswered) String() string { return "node " + u.Node + " did not answer: " + u.Reason }

// Question gathers every node's answer, this node's first. It fails only if this node's own answer does.
type Question[T any] func(context.Context, url.Values) ([]T, []Unanswered, error)

// Share serves this node's answer to a question, and returns the means to put the question to all nodes.
func Share[T any](c *Cluster, name string, local jsonapi.Handler[T]) Question[T] {
	return share(c, http.MethodGet, name, auth.Read, local)
}

// ShareChange is Share for a change that every node must make. Only other nodes may ask for it.
func ShareChange[T any](c *Cluster, name string, local jsonapi.Handler[T]) Question[T] {
	return share(c, http.MethodPost, name, auth.Peer, local)
}

func share[T any](c *Cluster, method, name string, role auth.Role, local jsonapi.Handler[T]) Question[T] {
	guarded := c.opts.Guard.Require(role, local)
	c.mux.HandleFunc(method+" "+Prefix+name, func(w http.ResponseWriter, r *http.Request) {
		if c.opts.Key != "" && subtle.ConstantTimeCompare([]byte(r.Header.Get(keyHeader)), []byte(c.opts.Key)) == 1 {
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
		for _, answer := range askAll[T](ctx, c, method, name, query) {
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

func askAll[T any](ctx context.Context, c *Cluster, method, name string, query url.Values) []answer[T] {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	members := slices.DeleteFunc(c.Status().Members, func(m Member) bool { return m.Foreign })
	answers := make([]answer[T], len(members))
	var asking sync.WaitGroup
	for i, member := range members {
		asking.Go(func() {
			client := &jsonapi.Client{URL: member.URL, User: member.user, Transport: c.opts.Transport}
			if member.key != "" {
				client.User, client.Header = nil, http.Header{keyHeader: {member.key}}
			}
			value, err := jsonapi.Call[T](ctx, client, method, localRoutes+name, query)
			answers[i] = answer[T]{member, value, err}
		})
	}
	asking.Wait()
	return answers
}
