package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

const (
	// defaultCallerCache is a Eureka client's 30 s between fetches, and Spring Cloud LoadBalancer's 35 s cache on top.
	defaultCallerCache = 65 * time.Second
	// foreignCache is Java Eureka's read-only response cache.
	foreignCache = 30 * time.Second
	// quietFor is how long a wait may last before it is explained.
	quietFor   = 2 * time.Second
	namesShown = 20
)

// drainWaiter is drain --wait.
type drainWaiter struct {
	*remote
	timeout, proxyGrace, callerCache time.Duration

	progress admin.Progress
	// unlistedAt is since when no node has shown the instance as UP.
	unlistedAt time.Time
}

// drainResult is what drain --wait prints as JSON.
type drainResult struct {
	admin.Change
	// Confirmed is what the exit code says: that proxies are done, and callers' caches have been waited out.
	Confirmed bool           `json:"confirmed"`
	Last      admin.Progress `json:"last"`
}

func (w *drainWaiter) wait(ctx context.Context, change admin.Change) error {
	query, err := url.ParseQuery(change.Progress)
	if err != nil {
		return fmt.Errorf("the server's reply is malformed: %w", err)
	}
	query.Set("grace", w.proxyGrace.String())
	ctx, cancel := context.WithTimeout(ctx, w.timeout)
	defer cancel()
	err = w.poll(ctx, query)
	if isFinal(err) {
		return err
	}
	printSome(w.errOut, "Warning: these never acknowledged, and are presumed to have stopped (--proxy-grace):", w.progress.Lost)
	if err != nil {
		printSome(w.errOut, "Not confirmed:", w.progress.Waiting)
		err = exitError{exitUnconfirmed, fmt.Errorf("%s may still get traffic: %w", change.Key, err)}
	}
	if w.wantsJSON() {
		return cmp.Or(w.out.json(drainResult{change, err == nil, w.progress}), err)
	}
	if err == nil && w.progress.Acknowledged == 0 {
		w.out.line("No connected proxy subscribes to its services.")
	} else if err == nil {
		w.out.line("%s acknowledged the removal.", words.Plural(w.progress.Acknowledged, "proxy"))
	}
	return err
}

// poll returns nil once nothing sends to the instance, and otherwise says what stood in the way when ctx ended.
// It checks everything to the end, so an instance that is undrained meanwhile is not reported as drained.
func (w *drainWaiter) poll(ctx context.Context, query url.Values) error {
	started, obstacle := time.Now(), errors.New("the server did not answer in time")
	var toldOfProxies, toldOfCallers bool
	for interval := 10 * time.Millisecond; ; interval = min(2*interval, 500*time.Millisecond) {
		progress, err := get[admin.Progress](ctx, w.remote, "progress", query)
		switch {
		case ctx.Err() != nil:
			return obstacle
		case isFinal(err):
			return err
		case err != nil:
			obstacle = err
		case !w.update(progress).Done:
			obstacle = errors.New("not every proxy and node has confirmed it")
			if !toldOfProxies && time.Since(started) > quietFor {
				toldOfProxies = true
				printSome(w.errOut, "Waiting:", progress.Waiting)
			}
		case w.cacheLeft() <= 0:
			return nil
		default:
			obstacle = fmt.Errorf("callers that poll the Eureka API may keep it for another %s", words.Span(w.cacheLeft()))
			if !toldOfCallers {
				toldOfCallers = true
				w.errOut.line("Proxies are done. %s, so waiting up to %s for their caches (--caller-cache).", w.whoPolls(), words.Span(w.cacheLeft()))
			}
		}
		if !wait.For(ctx, interval) {
			return obstacle
		}
	}
}

func (w *drainWaiter) update(progress admin.Progress) admin.Progress {
	// A caller that was polling during the wait still counts when it has gone quiet.
	if len(progress.Pollers) == 0 {
		progress.Pollers = append(progress.Pollers, w.progress.Pollers...)
	}
	if !progress.Unlisted {
		w.unlistedAt = time.Time{}
	} else if w.unlistedAt.IsZero() {
		w.unlistedAt = time.Now()
	}
	w.progress = progress
	return progress
}

// cacheLeft is how much longer a caller that polls Eureka may have the instance.
func (w *drainWaiter) cacheLeft() time.Duration {
	cache := w.callerCache
	switch p := w.progress; {
	case cache > 0 && len(p.Foreign) > 0:
		cache += foreignCache
	case len(p.Pollers) == 0 && !p.PollersUnknown:
		return 0
	}
	return cache - time.Since(w.unlistedAt)
}

func (w *drainWaiter) whoPolls() string {
	switch p := w.progress; {
	case len(p.Foreign) > 0:
		return "Callers may poll " + strings.Join(p.Foreign, ", ") + ", which has a response cache too"
	case len(p.Pollers) > 0:
		return fmt.Sprintf("Callers also poll the Eureka API, most lately %s", p.Pollers[0])
	}
	return "A node has just started or left, and may have had callers that poll the Eureka API"
}

func printSome(out screen, heading string, obstacles []cluster.Obstacle) {
	if len(obstacles) == 0 {
		return
	}
	out.line("%s", heading)
	for _, obstacle := range obstacles[:min(len(obstacles), namesShown)] {
		out.line("  %s", obstacle)
	}
	if more := len(obstacles) - namesShown; more > 0 {
		out.line("  and %d more, which -o json lists", more)
	}
}
