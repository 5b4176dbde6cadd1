package admin

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

const (
	// DefaultCallerCache is a Eureka client's 30 s between fetches, and Spring Cloud LoadBalancer's 35 s cache on top.
	DefaultCallerCache = 65 * time.Second
	// foreignCache is Java Eureka's read-only response cache.
	foreignCache = 30 * time.Second
	// quietFor is how long a wait may last before it is explained.
	quietFor = 2 * time.Second
)

// DrainWait waits, on the client's side, until nothing sends to a drained instance.
type DrainWait struct {
	// Get calls the progress route.
	Get func(context.Context, url.Values) (Progress, error)
	// ProxyGrace is how long a disconnected proxy is waited for, and CallerCache how long a poller keeps an instance.
	ProxyGrace, CallerCache time.Duration
	// OnObstacles is called once if proxies or nodes are slow, and OnCaches once if callers' caches are all that is left.
	OnObstacles func([]cluster.Obstacle)
	OnCaches    func(whoPolls string, left time.Duration)

	// Last is the latest answer.
	Last Progress
	// unlistedAt is since when no node has shown the instance as UP.
	unlistedAt time.Time
}

// Run returns nil once nothing sends to the instance, and otherwise says what stood in the way when ctx ended.
// It checks everything to the end, so an instance that is undrained meanwhile is not reported as drained.
func (w *DrainWait) Run(ctx context.Context, change Change) error {
	query, err := url.ParseQuery(change.Progress)
	if err != nil {
		return fmt.Errorf("the server's reply is malformed: %w", err)
	}
	query.Set("grace", w.ProxyGrace.String())
	started, obstacle := time.Now(), errors.New("the server did not answer in time")
	tellObstacles := sync.OnceFunc(func() { w.OnObstacles(w.Last.Waiting) })
	tellCaches := sync.OnceFunc(func() { w.OnCaches(w.whoPolls(), w.cacheLeft()) })
	for interval := 10 * time.Millisecond; ; interval = min(2*interval, 500*time.Millisecond) {
		progress, err := w.Get(ctx, query)
		switch {
		case ctx.Err() != nil:
			return obstacle
		case jsonapi.IsFinal(err):
			return err
		case err != nil:
			obstacle = err
		case !w.update(progress).Done:
			obstacle = errors.New("not every proxy and node has confirmed it")
			if time.Since(started) > quietFor {
				tellObstacles()
			}
		case w.cacheLeft() <= 0:
			return nil
		default:
			obstacle = fmt.Errorf("callers that poll the Eureka API may keep it for another %s", words.Span(w.cacheLeft()))
			tellCaches()
		}
		if !wait.For(ctx, interval) {
			return obstacle
		}
	}
}

func (w *DrainWait) update(progress Progress) Progress {
	// A caller that was polling during the wait still counts when it has gone quiet.
	if len(progress.Pollers) == 0 {
		progress.Pollers = append(progress.Pollers, w.Last.Pollers...)
	}
	if !progress.Unlisted {
		w.unlistedAt = time.Time{}
	} else if w.unlistedAt.IsZero() {
		w.unlistedAt = time.Now()
	}
	w.Last = progress
	return progress
}

// cacheLeft is how much longer a caller that polls Eureka may have the instance.
func (w *DrainWait) cacheLeft() time.Duration {
	cache := w.CallerCache
	switch p := w.Last; {
	case cache > 0 && len(p.Foreign) > 0:
		cache += foreignCache
	case len(p.Pollers) == 0 && !p.PollersUnknown:
		return 0
	}
	return cache - time.Since(w.unlistedAt)
}

func (w *DrainWait) whoPolls() string {
	switch p := w.Last; {
	case len(p.Foreign) > 0:
		return "Callers may poll " + strings.Join(p.Foreign, ", ") + ", which has a response cache too"
	case len(p.Pollers) > 0:
		return fmt.Sprintf("Callers also poll the Eureka API, most lately %s", p.Pollers[0])
	}
	return "A node has just started or left, and may have had callers that poll the Eureka API"
}
