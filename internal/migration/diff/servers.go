package diff

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

const retryInterval = time.Second

// Comparison is how two registries differ.
type Comparison struct {
	// Instances counts those of each registry.
	Instances   [2]int       `json:"instances"`
	Differences []Difference `json:"differences"`
}

// Fetch reads a server's whole registry.
type Fetch func(context.Context, *client.Client) (codec.List, error)

// Servers compares two registries again and again for up to patience, and reports what differs throughout.
func Servers(ctx context.Context, servers [2]*client.Client, fetch Fetch, patience time.Duration) (Comparison, error) {
	deadline := time.Now().Add(patience)
	result, err := compareOnce(ctx, servers, fetch)
	for err == nil && len(result.Differences) > 0 && time.Now().Before(deadline) && wait.For(ctx, retryInterval) {
		earlier := result.Differences
		result, err = compareOnce(ctx, servers, fetch)
		result.Differences = lasting(earlier, result.Differences)
	}
	return result, err
}

func compareOnce(ctx context.Context, servers [2]*client.Client, fetch Fetch) (Comparison, error) {
	var lists [2]codec.List
	fetches, ctx := errgroup.WithContext(ctx)
	for i, server := range servers {
		fetches.Go(func() (err error) {
			if lists[i], err = fetch(ctx, server); err == nil && len(lists[i].Rejected) > 0 {
				err = fmt.Errorf("%s lists %s that cannot be read: %w", server, words.Plural(len(lists[i].Rejected), "instance"), lists[i].Rejected[0])
			}
			return err
		})
	}
	if err := fetches.Wait(); err != nil {
		return Comparison{}, err
	}
	first, second := lists[0].Instances, lists[1].Instances
	return Comparison{[2]int{len(first), len(second)}, Lists(first, second)}, nil
}
