package xds

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync/atomic"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/rollcall-mesh/rollcall/internal/quota"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

// stream is one discovery RPC. Reading and sending can each block for as long as the client likes, so the handler's
// own goroutine does neither, and only decides when the stream ends.
type stream struct {
	server          *Server
	wire            grpc.ServerStream
	variant         Variant
	only            snapshot.Type
	caller, address string
	ctx             context.Context
	end             context.CancelCauseFunc

	inbox     inbox
	footprint footprint
	// nextQueued belongs to the senders.
	nextQueued *stream

	// These are set by the first request, before started is.
	node    *corev3.Node
	proxy   *proxy
	scope   snapshot.Scope
	started atomic.Bool

	// The proxy's lock guards the rest, and every use of the scope.
	subs          [snapshot.TypeCount]*subscription
	nonce         uint64
	warnedOfTypes bool
}

func (s *Server) serve(wire grpc.ServerStream, variant Variant, only snapshot.Type, stopping <-chan struct{}) error {
	s.open.Add(1)
	defer s.open.Add(-1)
	// A random first nonce keeps one left over from an earlier stream from passing as an answer.
	st := &stream{server: s, wire: wire, variant: variant, only: only, nonce: uint64(rand.Uint32())}
	st.footprint.claim = quota.From(wire.Context())
	if s.opts.Caller != nil {
		st.caller = s.opts.Caller(wire.Context())
	}
	if from, ok := peer.FromContext(wire.Context()); ok {
		st.address = from.Addr.String()
	}
	st.ctx, st.end = context.WithCancelCause(wire.Context())
	defer st.end(nil)
	go func() { st.end(st.read()) }()

	opened := time.Now()
	check := time.NewTicker(s.opts.StuckAfter / 4)
	defer check.Stop()
	for {
		select {
		case <-stopping:
			return status.Error(codes.Unavailable, "this server is shutting down")
		case <-st.ctx.Done():
			return closingStatus(context.Cause(st.ctx))
		case <-check.C:
			if err := st.checkProgress(opened); err != nil {
				s.stuck.Add(1)
				st.end(err)
				return err
			}
		}
	}
}

func closingStatus(cause error) error {
	if errors.Is(cause, io.EOF) {
		return nil
	}
	if _, isStatus := status.FromError(cause); isStatus {
		return cause
	}
	return status.FromContextError(cause).Err()
}

func (st *stream) checkProgress(opened time.Time) error {
	limit := st.server.opts.StuckAfter
	if !st.started.Load() {
		if time.Since(opened) > limit {
			return status.Errorf(codes.DeadlineExceeded, "no discovery request came within %v", limit)
		}
		return nil
	}
	st.proxy.mu.Lock()
	defer st.proxy.mu.Unlock()
	for _, sub := range st.subs {
		if sub != nil && sub.isPending() && time.Since(sub.pending.sentAt) > limit {
			st.log().Warn("dropping an xDS stream that stopped answering", zap.Stringer("type", sub.typ))
			return status.Errorf(codes.DeadlineExceeded, "a %v response went unanswered for %v", sub.typ, limit)
		}
	}
	return nil
}

// read handles requests until the stream fails.
func (st *stream) read() error {
	requests := &reader{stream: st}
	req, err := requests.next()
	if err != nil {
		return err
	}
	// Only the first request is sure to carry the node.
	if req.node == nil {
		return status.Error(codes.InvalidArgument, "the first discovery request must carry a node")
	}
	if max(len(req.node.Id), len(req.node.Cluster), len(req.node.Locality.GetZone())) > maxNodeText {
		return st.refuse(codes.ResourceExhausted, fmt.Errorf("a node's id, cluster and zone may each have at most %d bytes", maxNodeText))
	}
	st.node = req.node
	if st.scope, err = st.server.opts.Source.Open(req.node); err != nil {
		return st.refuse(codes.InvalidArgument, err)
	}
	st.server.join(st)
	defer st.server.leave(st)
	st.started.Store(true)

	for err == nil {
		if err = st.handle(req); err == nil {
			req, err = requests.next()
		}
	}
	st.end(err) // before leaving, so that no sender uses a closed scope
	return err
}

func (st *stream) handle(req request) error {
	if req.unserved != nil {
		return st.refuseType(*req.unserved)
	}
	t := req.typ
	// Only this goroutine writes subs, so it may read them unlocked.
	first := st.subs[t] == nil
	if first && req.resumed && !st.proxy.returning {
		st.server.opts.Gate.ReportResumedProxy()
	}

	st.proxy.mu.Lock()
	defer st.proxy.mu.Unlock()
	if first {
		st.subs[t] = st.proxy.subscribe(st, t, len(req.names))
		st.subs[t].resumed = req.resumed
	}
	sub := st.subs[t]
	sub.answer(req.nonce, req.failure)
	err := sub.update(req, first)
	if st.footprint.request = 0; err == nil {
		err = st.claimSubscriptions()
	}
	if err != nil {
		return st.refuse(codes.ResourceExhausted, err)
	}
	sub.wakeIfDue()
	st.proxy.wakeWaiting()
	return nil
}

func (st *stream) typeOf(url []byte) (t snapshot.Type, served bool) {
	if st.only != everyType {
		return st.only, len(url) == 0 || string(url) == st.only.URL()
	}
	for t := range snapshot.TypeCount {
		if string(url) == t.URL() {
			return t, true
		}
	}
	return 0, false
}

// refuseType lets an aggregated stream live on, since a proxy may ask it for runtime values too.
func (st *stream) refuseType(url string) error {
	switch {
	case st.only != everyType:
		return status.Errorf(codes.InvalidArgument, "%v does not serve type %.200q", st.only, url)
	case url == "":
		return status.Error(codes.InvalidArgument, "a request on an aggregated stream must have a type_url")
	case !st.warnedOfTypes:
		st.warnedOfTypes = true
		st.log().Warn("a proxy asks for a resource type that Rollcall does not serve", zap.String("type", clip(url)))
	}
	return nil
}
