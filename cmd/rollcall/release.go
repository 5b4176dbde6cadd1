package main

import (
	"cmp"
	"context"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

func newReleaseCommand() *cobra.Command {
	command, _ := newRemoteCommand(&cobra.Command{
		Use:   "release",
		Short: "Evict the leases that self-preservation holds, once you know that they are dead",
		Long:  "Release evicts the leases that self-preservation holds, on every node. The exit code is 4 if a node did not answer.",
		Args:  cobra.NoArgs,
	}, func(ctx context.Context, r *remote, _ []string) error {
		released, err := jsonapi.CallAny[admin.Released](ctx, r.servers, http.MethodPost, "release", nil)
		if err != nil {
			return err
		}
		if r.wantsJSON() {
			return cmp.Or(r.out.json(released), r.reportUnanswered(released.Unanswered))
		}
		r.out.line("Evicted %s.", words.Plural(released.Evicted, "held lease"))
		if len(released.Nodes)+len(released.Unanswered) > 1 {
			for _, node := range released.Nodes {
				r.out.line("  %s: %d", node.Node, node.Evicted)
			}
		}
		return r.reportUnanswered(released.Unanswered)
	})
	return command
}
