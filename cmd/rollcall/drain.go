package main

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
)

func newUndrainCommand() *cobra.Command {
	return newChangeCommand("undrain", "Remove an instance's override, so that its own status counts again")
}

func newEvictCommand() *cobra.Command {
	return newChangeCommand("evict", "End a dead instance's lease now")
}

func newChangeCommand(action, short string) *cobra.Command {
	command, r := newRemoteCommand(&cobra.Command{
		Use: action + " INSTANCE", Short: short, Long: short + ".\n" + instanceHelp, Args: cobra.ExactArgs(1),
	}, func(ctx context.Context, r *remote, args []string) error {
		change, err := r.change(ctx, action, args[0])
		if err != nil {
			return err
		}
		if r.wantsJSON() {
			return r.out.json(change)
		}
		r.out.line("%s", change.Result)
		return nil
	})
	command.ValidArgsFunction = r.completeNames(false, true)
	return command
}

func (r *remote) change(ctx context.Context, action, name string) (admin.Change, error) {
	key, err := r.findInstance(ctx, name)
	if err != nil {
		return admin.Change{}, err
	}
	change, err := jsonapi.CallAny[admin.Change](ctx, r.servers, http.MethodPost, action, admin.KeyQuery(key))
	if len(change.Unserved) > 0 {
		r.errOut.line("Warning: no endpoint is left in %s.", strings.Join(change.Unserved, ", "))
	}
	return change, err
}

func newDrainCommand() *cobra.Command {
	var wait bool
	var timeout time.Duration
	var waiter admin.DrainWait
	command, r := newRemoteCommand(&cobra.Command{
		Use:   "drain INSTANCE",
		Short: "Take an instance out of traffic, until it is undrained or cancels",
		Long: `Take an instance out of traffic, until it is undrained or cancels. A drain outlasts the lease, by a day from when
the instance was last heard.
` + instanceHelp + `

With --wait, drain returns once every proxy, on every node, has acknowledged the removal, and callers that poll
the Eureka API have had time to refresh. Requests already in flight may still be running. If that takes longer
than --timeout, it names what is left and exits with 4. The instance stays drained either way.`,
		Example: "  rollcall drain --wait 10.0.3.7:8080 && systemctl stop orders",
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, r *remote, args []string) error {
		if timeout <= 0 || waiter.ProxyGrace < 0 || waiter.CallerCache < 0 {
			return exitError{exitUsage, errors.New("--timeout must be above zero, and --proxy-grace and --caller-cache not below it")}
		}
		change, err := r.change(ctx, "drain", args[0])
		if err != nil {
			return err
		}
		if change.Status == "" {
			r.errOut.line("%s", change.Result)
		} else if !r.wantsJSON() {
			r.out.line("%s", change.Result)
		}
		if wait {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			return r.awaitDrain(ctx, change, &waiter)
		} else if r.wantsJSON() {
			return r.out.json(change)
		}
		return nil
	})
	command.ValidArgsFunction = r.completeNames(false, true)
	flags := command.Flags()
	flags.BoolVar(&wait, "wait", false, "return only when nothing sends to the instance any more")
	flags.DurationVar(&timeout, "timeout", 2*time.Minute, "the longest to wait")
	flags.DurationVar(&waiter.ProxyGrace, "proxy-grace", admin.DefaultProxyGrace, "how long a disconnected proxy has to come back before it is presumed to have stopped")
	flags.DurationVar(&waiter.CallerCache, "caller-cache", admin.DefaultCallerCache, "how long callers that poll the Eureka API keep an instance; 0 does not wait for them")
	return command
}
