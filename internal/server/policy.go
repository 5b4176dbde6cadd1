package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/saved"
	"github.com/rollcall-mesh/rollcall/internal/watch"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
)

const (
	lastGoodRoute = "policy/last-good"
	// lastGoodTimeout is how long a peer may take to send its last good policy.
	lastGoodTimeout = 3 * time.Second
)

// followConfig applies each change to the config file and the policy directory.
func (n *node) followConfig(ctx context.Context) {
	if len(n.loader.Files()) == 0 {
		return
	}
	watch.Paths(ctx, n.log, n.loader.Files, func() {
		if n.loader.Reload(n.log) {
			for _, reload := range n.reloaders {
				reload(n.loader.Current())
			}
		}
	})
}

// keepPolicy makes the policy in force outlast a restart, so that a file which a running node refuses cannot stop
// the next start. It comes before anything is bound, since it may wait for etcd.
func (n *node) keepPolicy(ctx context.Context) error {
	if n.settings.PolicyDir == "" {
		return nil
	}
	store, err := n.slot("policy")
	if err != nil {
		// Only a mirror can run without a data directory.
		n.log.Warn("the last good policy will not outlast a restart", zap.Error(err))
		if problems := n.loader.Current().Problems; problems != nil {
			return problems
		}
		return nil
	}
	if problems := n.loader.Current().Problems; problems != nil {
		if err := n.recallPolicy(ctx, store); err != nil {
			// Without the file, requests might reach instances that it has kept them from.
			return fmt.Errorf("%w\nthere is no last good policy to fall back on: %w", problems, err)
		}
		n.loader.Current().Problems.Log(n.log)
	}
	kept := n.keep(store)
	kept.Set(func() []byte {
		text, _ := json.Marshal(n.loader.LastGood()) // it holds only strings and a number
		return text
	})
	n.reloaders = append(n.reloaders, func(*config.Config) { kept.Rewrite() })
	n.handle("GET "+jsonapi.Prefix+lastGoodRoute, auth.Peer, jsonapi.Handler[config.LastGood](
		func(context.Context, url.Values) (config.LastGood, error) { return n.loader.LastGood(), nil }))
	return nil
}

// recallPolicy tries the node's own store and then its peers, since a peer may be replaced with an empty disk.
func (n *node) recallPolicy(ctx context.Context, store saved.Slot) error {
	text, err := store.Read(ctx)
	if err == nil {
		err = n.recallFrom(store, text)
	}
	switch {
	case err == nil || len(n.settings.Peer) > 0 && n.recallFromPeers(ctx):
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("none has been saved in %s", store)
	}
	return fmt.Errorf("%s: %w", store, err)
}

func (n *node) recallFromPeers(ctx context.Context) bool {
	return slices.ContainsFunc(n.others.servers, func(peer *client.Client) bool {
		ctx, cancel := context.WithTimeout(ctx, lastGoodTimeout)
		defer cancel()
		text, err := jsonapi.Get[json.RawMessage](ctx, &jsonapi.Client{URL: peer.Root(), User: peer.User(), Transport: n.others}, lastGoodRoute, nil)
		return err == nil && n.recallFrom(peer, text) == nil
	})
}

func (n *node) recallFrom(source fmt.Stringer, text []byte) error {
	last, err := saved.Decode[config.LastGood](text, config.LastGoodFormat)
	if err == nil {
		err = n.loader.Recall(last)
	}
	if err == nil {
		n.log.Warn("a policy file is broken, so the last good policy is in force", zap.Stringer("from", source))
	}
	return err
}
