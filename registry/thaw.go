package registry

import (
	"context"
	"fmt"
	"time"

	"github.com/rollcall-mesh/rollcall/registry/wait"
)

const (
	// leastPatience is how soon a caller may give up on a node.
	leastPatience = time.Second
	// backlogTime is how long after a freeze requests may be ones that arrived during it.
	backlogTime = 2 * time.Second
	// hangUpTime is how long it may take to notice that the caller of such a request has gone.
	hangUpTime = 200 * time.Millisecond
)

// dropIfAbandoned refuses a write that waited out a freeze and whose caller gave up. That caller has turned to another
// node, and a new version here would undo whatever it has done since.
func (r *Registry) dropIfAbandoned(ctx context.Context, origin Origin) error {
	if !r.opts.Shared || !origin.Source.Local() {
		return nil
	}
	r.mu.Lock()
	now := r.clock.now()
	backlogged := now < r.clock.backlogUntil
	r.mu.Unlock()
	if backlogged && !wait.For(ctx, hangUpTime) {
		return fmt.Errorf("the caller hung up while this node was frozen: %w", ctx.Err())
	}
	return nil
}
