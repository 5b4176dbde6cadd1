package catalog

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/wait"
)

const (
	maxLookups    = 128
	lookupTimeout = 5 * time.Second
	answerTTL     = 30 * time.Second
	// settleTimeout is the longest that a new proxy or a new policy waits for the next answer.
	settleTimeout = 2 * time.Second
)

var errNotYetResolved = errors.New("it is being looked up")

// resolver looks host names up off the push path. A failure leaves the last good answer in place.
type resolver struct {
	lookup  func(context.Context, string) ([]netip.Addr, error)
	log     *zap.Logger
	changed func(service string)

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	unsaved func()
	hosts   map[string]*host
	// remembered holds an earlier run's answers for names that nothing has wanted yet.
	remembered answers
	// Names with no answer yet go first, so that a round of refreshes delays no new instance.
	fresh, stale []*host
	unanswered   map[*host]chan struct{}
	workers      int
}

type host struct {
	name       string
	services   map[string]bool
	ips        []netip.Addr
	err        error
	answeredAt time.Time
	queued     bool
	wanted     bool
}

func newResolver(lookup func(context.Context, string) ([]netip.Addr, error), log *zap.Logger, changed func(string)) *resolver {
	r := &resolver{lookup: lookup, log: log, changed: changed, unsaved: func() {}, hosts: map[string]*host{}, unanswered: map[*host]chan struct{}{}}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r
}

func (r *resolver) close() {
	r.mu.Lock()
	r.cancel()
	r.mu.Unlock()
	r.running.Wait()
}

// want has the name resolved, and the service told whenever the answer changes.
func (r *resolver) want(name, service string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.hosts[name]
	if h == nil {
		h = &host{name: name, services: map[string]bool{}, ips: r.remembered[name], err: errNotYetResolved}
		delete(r.remembered, name)
		r.hosts[name], r.unanswered[h] = h, make(chan struct{})
		r.enqueue(&r.fresh, h)
	}
	h.services[service], h.wanted = true, true
}

func (r *resolver) addresses(name string) ([]netip.Addr, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.hosts[name]
	switch {
	case h == nil:
		return nil, errNotYetResolved
	case len(h.ips) == 0:
		return nil, h.err
	default:
		return h.ips, nil
	}
}

// settle waits for the first answers that are now outstanding, for as long as they keep coming.
// It reports whether any name is in use.
func (r *resolver) settle() bool {
	r.mu.Lock()
	outstanding, inUse := slices.Collect(maps.Values(r.unanswered)), len(r.hosts) > 0
	r.mu.Unlock()
	for len(outstanding) > 0 {
		ctx, cancel := context.WithTimeout(r.ctx, settleTimeout)
		for _, answered := range outstanding {
			wait.Until(ctx, answered)
		}
		cancel()
		before := len(outstanding)
		if outstanding = slices.DeleteFunc(outstanding, func(answered chan struct{}) bool { return wait.Closed(answered) }); len(outstanding) == before {
			break
		}
	}
	return inUse
}

// refresh forgets the names that wantAll does not want again, and looks up the rest if they are old or have failed.
func (r *resolver) refresh(wantAll func()) {
	r.mu.Lock()
	idle := len(r.hosts) == 0
	for _, h := range r.hosts {
		h.wanted = false
	}
	r.mu.Unlock()
	if idle {
		return
	}
	wantAll()
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, h := range r.hosts {
		if !h.wanted {
			delete(r.hosts, name)
		} else if !h.queued && (h.err != nil || time.Since(h.answeredAt) >= answerTTL) {
			r.enqueue(&r.stale, h)
		}
	}
}

func (r *resolver) enqueue(queue *[]*host, h *host) {
	*queue, h.queued = append(*queue, h), true
	if r.workers < maxLookups && r.ctx.Err() == nil {
		r.workers++
		r.running.Go(r.work)
	}
}

func (r *resolver) work() {
	for h := r.next(); h != nil; h = r.next() {
		ctx, cancel := context.WithTimeout(r.ctx, lookupTimeout)
		ips, err := r.lookup(ctx, h.name)
		cancel()
		if r.ctx.Err() == nil {
			r.record(h, ips, err)
		}
	}
}

func (r *resolver) next() *host {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, queue := range []*[]*host{&r.fresh, &r.stale} {
		if len(*queue) > 0 && r.ctx.Err() == nil {
			h := (*queue)[0]
			*queue = (*queue)[1:]
			return h
		}
	}
	r.workers--
	return nil
}

// assign changes a name's addresses. The caller holds r.mu.
func (r *resolver) assign(h *host, ips []netip.Addr) {
	h.ips = ips
	r.unsaved()
	for service := range h.services {
		r.changed(service)
	}
}

func (r *resolver) record(h *host, answer []netip.Addr, err error) {
	var ips []netip.Addr
	for _, ip := range answer {
		ips = append(ips, ip.WithZone("").Unmap())
	}
	// IPv4 sorts first, which is also Java's choice.
	slices.SortFunc(ips, netip.Addr.Compare)
	ips = slices.Compact(ips)
	if err == nil && len(ips) == 0 {
		err = errors.New("the answer was empty")
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil && (h.err == nil || h.answeredAt.IsZero()) {
		r.log.Warn("cannot resolve an instance's host name", zap.String("host", h.name), zap.Error(err))
	}
	h.err, h.answeredAt, h.queued = err, time.Now(), false
	if err == nil && !slices.Equal(ips, h.ips) {
		r.assign(h, ips)
	}
	if answered := r.unanswered[h]; answered != nil {
		close(answered)
		delete(r.unanswered, h)
	}
}
