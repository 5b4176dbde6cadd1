package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/watch"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
)

// others is how a node calls other servers. It is their http.RoundTripper, and follows peer-ca and
// peer-password-file as they change.
type others struct {
	settings config.PeerSettings
	// servers are the node's peers, or the servers that it mirrors. The settings allow only one kind.
	servers   []*client.Client
	transport atomic.Pointer[http.Transport]
}

func (n *node) reachOthers() (err error) {
	o := &others{settings: n.settings.PeerSettings}
	if urls := slices.Concat(o.settings.Peer, o.settings.Mirror); len(urls) > 0 {
		if o.servers, err = client.NewAll(urls, o); err != nil {
			return err
		}
	}
	n.others = o
	if len(o.servers)+len(n.settings.Etcd) == 0 {
		return nil
	}
	if err := o.load(); err != nil {
		return err
	}
	n.onClose(func() { o.transport.Load().CloseIdleConnections() })
	if files := slices.DeleteFunc([]string{o.settings.PeerCA, o.settings.PeerPasswordFile}, func(path string) bool { return path == "" }); len(files) > 0 {
		n.spawn(func(ctx context.Context) {
			watch.Paths(ctx, n.log, func() []string { return files }, func() {
				if err := o.load(); err != nil {
					n.log.Error("cannot reload the peers' files, so the last good ones stay in use", zap.Error(err))
				} else {
					n.log.Info("loaded the peers' files", zap.Strings("files", files))
				}
			})
		})
	}
	return nil
}

func (o *others) RoundTrip(r *http.Request) (*http.Response, error) {
	return o.transport.Load().RoundTrip(r)
}

// load keeps the last good version of a file that it cannot read, and still takes in the other.
func (o *others) load() error { return errors.Join(o.loadTLS(), o.loadPassword()) }

// loadTLS replaces the whole transport, so that no request uses a connection that a withdrawn authority verified.
func (o *others) loadTLS() error {
	transport, err := client.TLSFiles{CA: o.settings.PeerCA, Cert: o.settings.PeerCert, Key: o.settings.PeerKey, FlagPrefix: "--peer-"}.Transport()
	if err != nil {
		return err
	}
	if old := o.transport.Swap(transport); old != nil {
		old.CloseIdleConnections()
	}
	return nil
}

func (o *others) loadPassword() error {
	if o.settings.PeerPasswordFile == "" || len(o.servers) == 0 {
		return nil
	}
	password, err := client.ReadSecret(o.settings.PeerPasswordFile)
	if err != nil {
		return fmt.Errorf("--peer-password-file: %w", err)
	}
	for _, server := range o.servers {
		server.SetDefaultPassword(password)
	}
	return nil
}
