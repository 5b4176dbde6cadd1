package peer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
)

const (
	routePrefix = "peerreplication/"

	// linger is how long a heartbeat waits for others to share its request. Changes leave at once.
	linger = 100 * time.Millisecond
	// pingInterval is the longest that a link is idle, so that its health is never a guess.
	pingInterval = time.Second
	minRetry     = 50 * time.Millisecond
	maxRetry     = time.Second

	sendTimeout  = 5 * time.Second
	copyTimeout  = time.Minute
	flushTimeout = 2 * time.Second
)

// kind is what a peer turned out to be.
type kind int32

const (
	unknown kind = iota
	self
	native
	java
)

// link is the sending side of one peer.
type link struct {
	*Cluster
	server     *client.Client
	queue      *queue
	kind       atomic.Int32
	sentDrains sentDrains

	mu         sync.Mutex
	health     client.Health
	warnedAt   time.Time
	warnedCode int
}

func newLink(c *Cluster, server *client.Client) *link {
	return &link{
		Cluster: c, server: server, queue: newQueue(), sentDrains: sentDrains{at: map[registry.Key]time.Time{}},
		health: client.Health{Server: server, Problem: "not reached yet"},
	}
}

func (l *link) currentKind() kind { return kind(l.kind.Load()) }

func (l *link) enqueue(t task) {
	if l.currentKind() != self {
		t.at = time.Now()
		l.queue.add(t)
	}
}

// run keeps a session going until ctx is done. Each starts by asking what the peer is, which can change.
func (l *link) run(ctx context.Context) {
	for retry := minRetry; ; retry = min(2*retry, maxRetry) {
		began := time.Now()
		err := l.session(ctx)
		if l.currentKind() == self {
			return
		}
		if ctx.Err() == nil && !errors.Is(err, errReplaced) {
			l.note(err)
		}
		if time.Since(began) > maxRetry {
			retry = minRetry
		}
		if !wait.For(ctx, retry) {
			l.flush(ctx)
			return
		}
	}
}

func (l *link) session(ctx context.Context) error {
	found, err := l.identify(ctx)
	if err != nil {
		return err
	}
	l.kind.Store(int32(found))
	if found == self {
		l.Registry.SetInTouch(l.server.Root(), true)
		l.updateCutOff()
		return l.start.copyFrom(l, func() (bool, error) { return false, nil })
	}
	pull := l.pullNative
	if found == java {
		pull = l.pullJava
	}
	both, ctx := errgroup.WithContext(ctx)
	if found == native {
		changed := l.Registry.Decisions().Changed()
		both.Go(func() error { return l.sendDecisions(ctx, changed) })
	}
	both.Go(func() error { return pull(ctx) })
	both.Go(func() error { return l.sendQueued(ctx) })
	return both.Wait()
}

// identify tries the route that only Rollcall has.
func (l *link) identify(ctx context.Context) (kind, error) {
	reply, _, err := l.push(ctx, push{})
	switch {
	case client.HasStatus(err, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusUnauthorized, http.StatusForbidden):
		// Whatever guards a Java server may refuse an unknown route in any of these ways.
		return java, l.sendJava(ctx, nil)
	case err != nil:
		return unknown, err
	case reply.Node == "":
		return unknown, fmt.Errorf("%s does not answer as a Eureka server", l.server)
	case reply.Node == l.id:
		return self, nil
	default:
		return native, nil
	}
}

// sendQueued has one request in flight at a time. That keeps the order, and the slower the peer, the more merges.
func (l *link) sendQueued(ctx context.Context) error {
	for {
		if err := l.send(ctx, l.queue.take()); err != nil {
			return err
		}
		l.note(nil)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-l.queue.urgent:
		case <-time.After(pingInterval):
		case <-l.queue.pending:
			select {
			case <-l.queue.urgent:
			case <-time.After(linger):
			}
		}
	}
}

// send queues a batch again if it may not have arrived. One that the peer cannot take is dropped, or it would
// block those behind it; heartbeats and reconciliation make up for it.
func (l *link) send(ctx context.Context, batch []task) error {
	send := l.sendNative
	if l.currentKind() == java {
		send = l.sendJava
	}
	err := send(ctx, batch)
	if err != nil && !client.HasStatus(err, http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusInternalServerError) {
		for _, t := range batch {
			l.queue.add(t)
		}
	}
	return err
}

// flush delivers the last writes of a node that is stopping.
func (l *link) flush(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	for batch := l.queue.take(); len(batch) > 0 && l.currentKind() != unknown; batch = l.queue.take() {
		if err := l.send(ctx, batch); err != nil {
			l.log.Warn("stopping with writes that a peer has not had", zap.Stringer("peer", l.server), zap.Error(err))
			return
		}
	}
}

// call posts a request, and returns the reply with the origin of the writes that it brings.
func call[Reply any](ctx context.Context, l *link, route string, request any, timeout time.Duration) (reply Reply, origin registry.Origin, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	ctx, peerIP := client.TraceIP(ctx)
	body, err := json.Marshal(request)
	if err == nil {
		body, err = l.server.Do(ctx, http.MethodPost, route, body)
	}
	if err != nil {
		return reply, origin, err
	}
	if err := json.Unmarshal(body, &reply); err != nil {
		return reply, origin, fmt.Errorf("the reply of %s%s: %w", l.server, route, err)
	}
	return reply, l.origin(peerIP()), nil
}

func (l *link) origin(ip string) registry.Origin {
	return registry.Origin{Source: registry.FromPeer, Actor: l.server.Root(), Addr: ip}
}

// note records the outcome of an exchange, and tells the registry when the link has gone down or come back.
func (l *link) note(err error) {
	if wasUp := l.noteHealth(err); !wasUp || err != nil {
		l.Registry.SetInTouch(l.server.Root(), err == nil)
		l.updateCutOff()
	}
}

// noteHealth logs each new kind of failure in a run of them, and then one a minute.
func (l *link) noteHealth(err error) (wasUp bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	wasUp = l.health.Problem == ""
	if err == nil {
		if l.health.Problem != "" {
			l.log.Info("replicating with a peer", zap.Stringer("peer", l.server), zap.Bool("java", l.currentKind() == java))
		}
		l.health.Problem, l.health.LastContact, l.warnedAt = "", time.Now(), time.Time{}
		return wasUp
	}
	code := 0
	if refusal, ok := errors.AsType[*client.StatusError](err); ok {
		code = refusal.Code
	}
	if code != l.warnedCode || time.Since(l.warnedAt) > time.Minute {
		l.warnedCode, l.warnedAt = code, time.Now()
		l.log.Warn("cannot replicate with a peer", zap.Stringer("peer", l.server), zap.Error(err))
	}
	l.health.Problem = err.Error()
	return wasUp
}

func (l *link) status() Status {
	status := Status{Java: l.currentKind() == java}
	queued, dropped := l.queue.stats()
	l.mu.Lock()
	defer l.mu.Unlock()
	if status.Health = l.health; status.Problem != "" && queued > 0 {
		status.Problem += fmt.Sprintf(" (%d queued, %d dropped)", queued, dropped)
	}
	return status
}
