package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/watch"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
)

// others is how a node calls a group of other servers. It is their http.RoundTripper, and follows their CA file and
// password file as they change.
type others struct {
	// subject is what the log calls them.
	subject      string
	tls          client.TLSFiles
	passwordFile string
	servers      []*client.Client
	transport    atomic.Pointer[http.Transport]
}

// reachOthers connects to the node's peers, or the servers that it mirrors. The settings allow only one kind.
func (n *node) reachOthers() error {
	s := n.settings
	files := client.TLSFiles{CA: s.PeerCA, Cert: s.PeerCert, Key: s.PeerKey, FlagPrefix: "--peer-"}
	n.others = &others{subject: "the peers", tls: files, passwordFile: s.PeerPasswordFile}
	if len(s.Peer)+len(s.Mirror)+len(s.Etcd) == 0 {
		return nil
	}
	err := n.reach(n.others, slices.Concat(s.Peer, s.Mirror))
	if s.Region != "" || len(n.loader.Current().Regions) > 0 {
		// They may follow other regions too, whose instances would pass for this one's.
		for _, server := range n.others.servers {
			server.ListOwnRegionOnly()
		}
	}
	return err
}

// reach gives o a client of each URL, and keeps its files loaded.
func (n *node) reach(o *others, urls []string) (err error) {
	if len(urls) > 0 {
		if o.servers, err = client.NewAll(urls, o); err != nil {
			return err
		}
	}
	if err := o.load(); err != nil {
		return err
	}
	n.onClose(func() { o.transport.Load().CloseIdleConnections() })
	if files := slices.DeleteFunc([]string{o.tls.CA, o.passwordFile}, func(path string) bool { return path == "" }); len(files) > 0 {
		n.spawn(func(ctx context.Context) {
			watch.Paths(ctx, n.log, func() []string { return files }, func() {
				if err := o.load(); err != nil {
					n.log.Error("cannot reload the files for "+o.subject+", so the last good ones stay in use", zap.Error(err))
				} else {
					n.log.Info("loaded the files for "+o.subject, zap.Strings("files", files))
				}
			})
		})
	}
	return nil
}

func (o *others) RoundTrip(r *http.Request) (*http.Response, error) {
	return o.transport.Load().RoundTrip(r)
}

// adminAPIs returns a client of each server's admin API.
func (o *others) adminAPIs() (apis jsonapi.Servers) {
	for _, server := range o.servers {
		apis = append(apis, &jsonapi.Client{URL: server.Root(), Transport: server})
	}
	return apis
}

// load keeps the last good version of a file that it cannot read, and still takes in the other.
func (o *others) load() error { return errors.Join(o.loadTLS(), o.loadPassword()) }

// loadTLS replaces the whole transport, so that no request uses a connection that a withdrawn authority verified.
func (o *others) loadTLS() error {
	transport, err := o.tls.Transport()
	if err != nil {
		return err
	}
	if old := o.transport.Swap(transport); old != nil {
		old.CloseIdleConnections()
	}
	return nil
}

func (o *others) loadPassword() error {
	if o.passwordFile == "" || len(o.servers) == 0 {
		return nil
	}
	password, err := client.ReadSecret(o.passwordFile)
	if err != nil {
		return fmt.Errorf("%spassword-file: %w", o.tls.FlagPrefix, err)
	}
	for _, server := range o.servers {
		server.SetDefaultPassword(password)
	}
	return nil
}
