package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

func init() { addCommand(newReleaseCommand()) }

func newReleaseCommand() *cobra.Command {
	command, _ := newRemoteCommand(&cobra.Command{
		Use:   "release",
		Short: "Evict the leases that a node's self-preservation holds, once you know that they are dead",
		Args:  cobra.NoArgs,
	}, func(ctx context.Context, r *remote, _ []string) error {
		released, err := post[admin.Released](ctx, r, "release", nil)
		if err != nil {
			return err
		}
		if r.wantsJSON() {
			return r.out.json(released)
		}
		r.out.line("Evicted %s.", words.Plural(released.Evicted, "held lease"))
		return nil
	})
	return command
}
