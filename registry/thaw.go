package registry

import (
	"context"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/wait"
)

const (
	// leastPatience is how soon a caller may give up on a node.
	leastPatience = time.Second
	// backlogTime is how long after a freeze requests may be ones that arrived during it.
	backlogTime = 2 * time.Second
	// hangUpTime is how long it may take to notice that the caller of such a request has gone.
	hangUpTime = 200 * time.Millisecond
)

// AwaitHangUp holds a request just after a freeze until it is known whether its caller has gone, as ctx then says.
// Those that were given up therefore come before any that a caller made since.
func (r *Registry) AwaitHangUp(ctx context.Context) (gone bool) {
	r.mu.Lock()
	now := r.clock.now()
	backlogged := now < r.clock.backlogUntil
	r.mu.Unlock()
	return backlogged && !wait.For(ctx, hangUpTime)
}

// dropIfAbandoned refuses a write whose caller gave up and may have turned to another node, since a new version
// here would undo whatever it has done there.
func (r *Registry) dropIfAbandoned(ctx context.Context, origin Origin) error {
	if origin.Source.Local() && r.AwaitHangUp(ctx) && r.opts.Shared {
		return ErrAbandoned
	}
	return nil
}
