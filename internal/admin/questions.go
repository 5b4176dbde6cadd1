package admin

import (
	"context"
	"crypto/subtle"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/auth"
)

const (
	keyHeader  = "Rollcall-Node-Key"
	askTimeout = 3 * time.Second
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
	guarded := a.opts.Guard.Require(auth.Read, local)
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
