package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/atomicfile"
	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/internal/watch"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
)

const (
	lastGoodRoute = "policy/last-good"
	// lastGoodTimeout is how long a peer may take to send its last good policy, or a stop to save this node's.
	lastGoodTimeout = 3 * time.Second
	lastGoodRetry   = 2 * time.Second
)

// policyStore keeps the last good policy, as JSON. Read returns fs.ErrNotExist if there is none.
type policyStore interface {
	fmt.Stringer
	Read(context.Context) ([]byte, error)
	Write(context.Context, []byte) error
}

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
	store, err := n.policyStore()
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
	changed := make(chan struct{}, 1)
	wait.Wake(changed)
	n.reloaders = append(n.reloaders, func(*config.Config) { wait.Wake(changed) })
	n.spawn(func(ctx context.Context) { n.savePolicy(ctx, store, changed) })
	n.handle("GET "+jsonapi.Prefix+lastGoodRoute, auth.Read, jsonapi.Handler[config.LastGood](
		func(context.Context, url.Values) (config.LastGood, error) { return n.loader.LastGood(), nil }))
	return nil
}

// recallPolicy tries the node's own store and then its peers, since a peer may be replaced with an empty disk.
func (n *node) recallPolicy(ctx context.Context, store policyStore) error {
	for {
		var saved config.LastGood
		text, unread := store.Read(ctx)
		err := unread
		if err == nil {
			if err = json.Unmarshal(text, &saved); err == nil {
				err = n.recallFrom(store, saved)
			}
		}
		if err == nil || len(n.settings.Peer) > 0 && n.recallFromPeers(ctx) {
			return nil
		}
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("none has been saved in %s", store)
		}
		// A node on etcd can serve nothing without it, so it loses nothing by waiting.
		if unread == nil || len(n.settings.Etcd) == 0 {
			return fmt.Errorf("%s: %w", store, err)
		}
		n.log.Warn("a policy file is broken, so the start waits for the last good policy in etcd", zap.Error(err))
		if !wait.For(ctx, lastGoodRetry) {
			return err
		}
	}
}

func (n *node) recallFromPeers(ctx context.Context) bool {
	return slices.ContainsFunc(n.others.servers, func(peer *client.Client) bool {
		ctx, cancel := context.WithTimeout(ctx, lastGoodTimeout)
		defer cancel()
		saved, err := jsonapi.Get[config.LastGood](ctx, &jsonapi.Client{URL: peer.Root(), User: peer.User(), Transport: n.others}, lastGoodRoute, nil)
		return err == nil && n.recallFrom(peer, saved) == nil
	})
}

func (n *node) recallFrom(source fmt.Stringer, saved config.LastGood) error {
	err := n.loader.Recall(saved)
	if err == nil {
		n.log.Warn("a policy file is broken, so the last good policy is in force", zap.Stringer("from", source))
	}
	return err
}

// savePolicy writes the policy after each change, and tries again until that succeeds.
func (n *node) savePolicy(ctx context.Context, store policyStore, changed chan struct{}) {
	save := func(ctx context.Context) error {
		text, _ := json.Marshal(n.loader.LastGood()) // it holds only strings and a number
		return store.Write(ctx, text)
	}
	var failure error
	for wait.Until(ctx, changed) {
		err := save(ctx)
		if err != nil && failure == nil && ctx.Err() == nil {
			n.log.Warn("cannot save the last good policy, and will keep trying", zap.Stringer("in", store), zap.Error(err))
		}
		if failure = err; err != nil {
			wait.Wake(changed)
			wait.For(ctx, lastGoodRetry)
		}
	}
	if len(changed) > 0 {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastGoodTimeout)
		defer cancel()
		if err := save(ctx); err != nil {
			n.log.Error("stopped without saving the last good policy", zap.Stringer("in", store), zap.Error(err))
		}
	}
}

// policyFile is a policyStore in the data directory.
type policyFile string

func (f policyFile) String() string { return string(f) }

func (f policyFile) Read(context.Context) ([]byte, error) { return os.ReadFile(string(f)) }

func (f policyFile) Write(_ context.Context, policy []byte) error {
	if err := os.MkdirAll(filepath.Dir(string(f)), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(string(f), func(w io.Writer) error {
		_, err := w.Write(policy)
		return err
	})
}
