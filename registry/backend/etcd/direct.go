package etcd

import (
	"context"
	"crypto/subtle"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
)

// HeartbeatsPath is where ServeHeartbeats must be found below a node's URL.
const HeartbeatsPath = "/api/v1/fleet/heartbeats"

const (
	keyHeader       = "Rollcall-Fleet-Key"
	questionTimeout = 2 * time.Second
	maxAnswerBytes  = 10 * registry.DefaultMaxInstances * beatSize
)

// ServeHeartbeats tells another node which instances have called this one lately. That is how the fleet tells
// a dead node from one that has lost etcd, and goes on evicting around the latter.
func (f *Fleet) ServeHeartbeats(w http.ResponseWriter, r *http.Request) {
	if subtle.ConstantTimeCompare([]byte(r.Header.Get(keyHeader)), []byte(f.self.Key)) != 1 {
		http.Error(w, "this needs the key that the node has published in etcd", http.StatusForbidden)
		return
	}
	within, err := time.ParseDuration(r.URL.Query().Get("within"))
	if err != nil {
		http.Error(w, "within must be a duration, such as 5s", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	_, _ = w.Write(pack(f.heard.since(time.Now().Add(-within))))
}

// pollStaleMembers runs whether or not etcd can be reached, so that an outage does not make leases look silent.
func (f *Fleet) pollStaleMembers(ctx context.Context) {
	var asking sync.WaitGroup
	defer asking.Wait()
	for wait.For(ctx, reportInterval) {
		f.registry.SetInTouch("etcd", f.syncedSession() != nil)
		for _, q := range f.roster.questions() {
			if q.URL != f.self.URL {
				f.registry.SetInTouch(q.URL, false)
			}
			asking.Go(func() {
				answer, err := f.ask(ctx, q)
				f.renew(answer)
				if f.roster.settle(q, err == nil) {
					f.log.Warn("a node neither reports nor answers; leases last one more duration, in case it was renewing them",
						zap.String("node", q.Name), zap.Error(err))
				}
			})
		}
	}
}

func (f *Fleet) ask(ctx context.Context, q question) (beats, error) {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	// The other node counts back from when the question arrives.
	within := time.Since(q.since) + questionTimeout
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, q.URL+HeartbeatsPath+"?within="+within.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set(keyHeader, q.Key)
	response, err := f.opts.Transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %d", q.URL, response.StatusCode)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
}

// renew passes another node's heartbeats to the registry.
func (f *Fleet) renew(heartbeats beats) {
	for digest, age := range heartbeats.all() {
		if key, found := f.rows.find(digest); found && !f.registry.RenewedElsewhere(key, age, fromEtcd) {
			// The registry may have forgotten the record, or had no room for it.
			if record := f.rows.get(key).Record; record.Registered() {
				f.adopt(registry.State{Record: record, Liveness: registry.Liveness{Ago: age}}, fromEtcd)
			}
		}
	}
}

func (f *Fleet) adopt(state registry.State, origin registry.Origin) {
	f.refusals.Note(state.Key, origin, f.registry.Adopt(state, origin))
}
