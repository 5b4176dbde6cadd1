package main

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

const namesShown = 20

// drainResult is what drain --wait prints as JSON.
type drainResult struct {
	admin.Change
	// Confirmed is what the exit code says: that proxies are done, and callers' caches have been waited out.
	Confirmed bool           `json:"confirmed"`
	Last      admin.Progress `json:"last"`
}

func (r *remote) awaitDrain(ctx context.Context, change admin.Change, w *admin.DrainWait) error {
	w.Get = func(ctx context.Context, query url.Values) (admin.Progress, error) {
		return get[admin.Progress](ctx, r, "progress", query)
	}
	w.OnObstacles = func(obstacles []cluster.Obstacle) { printSome(r.errOut, "Waiting:", obstacles) }
	w.OnCaches = func(whoPolls string, left time.Duration) {
		r.errOut.line("Proxies are done. %s, so waiting up to %s for their caches (--caller-cache).", whoPolls, words.Span(left))
	}
	err := w.Run(ctx, change)
	if jsonapi.IsFinal(err) {
		return err
	}
	printSome(r.errOut, "Warning: these never acknowledged, and are presumed to have stopped (--proxy-grace):", w.Last.Lost)
	if err != nil {
		printSome(r.errOut, "Not confirmed:", w.Last.Waiting)
		err = exitError{exitUnconfirmed, fmt.Errorf("%s may still get traffic: %w", change.Key, err)}
	}
	if r.wantsJSON() {
		return cmp.Or(r.out.json(drainResult{change, err == nil, w.Last}), err)
	}
	if err == nil && w.Last.Acknowledged == 0 {
		r.out.line("No connected proxy subscribes to its services.")
	} else if err == nil {
		r.out.line("%s acknowledged the removal.", words.Plural(w.Last.Acknowledged, "proxy"))
	}
	return err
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
