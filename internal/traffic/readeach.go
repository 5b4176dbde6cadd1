package traffic

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
)

// readers is how many services' totals are asked for at once. A node that does not answer holds up each.
const readers = 32

// ReadEach returns the totals of those services that could be read, and the first error.
func ReadEach(ctx context.Context, read func(context.Context, string) (Totals, error), services []string) (map[string]Totals, error) {
	var mu sync.Mutex
	var reading errgroup.Group
	reading.SetLimit(readers)
	found := make(map[string]Totals, len(services))
	for _, service := range services {
		reading.Go(func() error {
			totals, err := read(ctx, service)
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				found[service] = totals
			}
			return err
		})
	}
	err := reading.Wait()
	return found, err
}
