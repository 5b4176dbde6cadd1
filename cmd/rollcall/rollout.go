package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/rollout"
)

// exitRolledBack tells a deploy script that its version is out.
const exitRolledBack = 6

func newRolloutCommand() *cobra.Command {
	command, _ := newRemoteCommand(&cobra.Command{
		Use:   "rollout [SERVICE]",
		Short: "Show, await or overrule the trial of a service's new version",
		Long: "A service with `rollout: {by: version}` in the config gives each new version a small share of its calls.\n" +
			"Rollcall compares it with the old version, and steps it up or rolls it back.",
		Example: "  rollcall rollout\n  rollcall rollout wait orders --version v2\n  rollcall rollout abort orders",
		Args:    cobra.MaximumNArgs(1),
	}, showRollouts)
	status, _ := newRemoteCommand(&cobra.Command{
		Use: "status [SERVICE]", Short: "Show a service's rollout with its evidence, or list them all", Args: cobra.MaximumNArgs(1),
	}, showRollouts)
	command.AddCommand(status, newRolloutWaitCommand(),
		newOverruleCommand(rollout.Promote, "Make the new version the stable one now, even if it was rolled back"),
		newOverruleCommand(rollout.Abort, "Roll the new version back now, even if it was promoted"),
		newOverruleCommand(rollout.Retry, "Try a version that was rolled back again, from the first step"))
	return command
}

func showRollouts(ctx context.Context, r *remote, args []string) error {
	if len(args) > 0 {
		status, err := get[rollout.Status](ctx, r, "rollout", url.Values{"service": args})
		if err != nil {
			return err
		}
		return r.printRollout(status)
	}
	list, err := get[rollout.List](ctx, r, "rollouts", nil)
	switch {
	case err != nil:
		return err
	case r.wantsJSON():
		return r.out.json(list)
	case len(list.Rollouts) == 0:
		r.out.line("No service has a rollout. Give one `rollout: {by: version}` in the config.")
		return nil
	}
	var rows [][]string
	for _, s := range list.Rollouts {
		rows = append(rows, []string{s.Service, s.Subject(), s.Verdict, s.Ago.String(), s.Reason})
	}
	return r.out.table("SERVICE\tVERSION\tSTATE\tFOR\tWHY", rows)
}

func (r *remote) printRollout(s rollout.Status) error {
	if r.wantsJSON() {
		return r.out.json(s)
	}
	r.out.line("%s: %s", strings.TrimSpace(s.Service+" "+s.Subject()), s.Verdict)
	r.out.line("%s", s.Reason)
	if len(s.Versions) == 0 {
		return nil
	}
	var rows [][]string
	for _, v := range s.Versions {
		rows = append(rows, []string{rollout.Name(v.Version), v.Role, strconv.Itoa(v.Instances), fmt.Sprintf("%g%%", v.Percent)})
	}
	r.out.line("")
	if err := r.out.table("VERSION\tROLE\tINSTANCES\tSHARE", rows); err != nil || s.Evidence == (rollout.Evidence{}) {
		return err
	}
	r.out.line("")
	return r.out.table(fmt.Sprintf("STEP %d\tCALLS\tFAILED\tP50\tP95", s.Step), [][]string{sideRow("old", s.Evidence.Old), sideRow("new", s.Evidence.New)})
}

func sideRow(name string, side rollout.Side) []string {
	row := []string{name, fmt.Sprint(side.Calls), fmt.Sprint(side.Failed), "-", "-"}
	if side.P95 > 0 {
		row[3], row[4] = fmt.Sprintf("%.1fms", side.P50), fmt.Sprintf("%.1fms", side.P95)
	}
	return row
}

// versionFlag adds --version. Its result is nil if that was not given.
func versionFlag(command *cobra.Command, usage string) func() (*string, error) {
	version := command.Flags().String("version", "", usage)
	return func() (*string, error) {
		if !command.Flags().Changed("version") {
			return nil, nil
		} else if *version == "" { // most likely a script's variable that is not set
			return nil, exitError{exitUsage, errors.New("--version is empty")}
		}
		return version, nil
	}
}

func newOverruleCommand(action rollout.Action, short string) *cobra.Command {
	command := &cobra.Command{Use: string(action) + " SERVICE", Short: short, Args: cobra.ExactArgs(1)}
	given := versionFlag(command, "the `VERSION` to act on (default: the one last tried)")
	newRemoteCommand(command, func(ctx context.Context, r *remote, args []string) error {
		query := url.Values{"service": args}
		if version, err := given(); err != nil {
			return err
		} else if version != nil {
			query.Set("version", *version)
		}
		status, err := jsonapi.CallAny[rollout.Status](ctx, r.servers, http.MethodPost, "rollout/"+string(action), query)
		if err != nil {
			return err
		}
		return r.printRollout(status)
	})
	return command
}

func newRolloutWaitCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "wait SERVICE",
		Short: "Wait until a rollout has ended, and say how in the exit code",
		Long: "The exit code is 0 if the version was promoted, and 6 if it was rolled back or a later one replaced it.\n" +
			"It is 4 if the time ran out, or if the version took over unjudged because no old instance was left.\n" +
			"Without --version it follows the rollout that is in progress or has just ended, or else waits for the next.",
		Args: cobra.ExactArgs(1),
	}
	given := versionFlag(command, "wait for this `VERSION`, even if it has yet to register (default: the one on trial, or the next)")
	timeout := command.Flags().Duration("timeout", time.Hour, "give up after this long; 0 never does")
	newRemoteCommand(command, func(ctx context.Context, r *remote, args []string) error {
		version, err := given()
		if err != nil {
			return err
		}
		if *timeout < 0 {
			return exitError{exitUsage, errors.New("--timeout is negative")}
		} else if *timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, *timeout, fmt.Errorf("the rollout has not ended after %v", *timeout))
			defer cancel()
		}
		last, outcome, err := rollout.Wait(ctx, version, func(ctx context.Context) (rollout.Status, error) {
			return get[rollout.Status](ctx, r, "rollout", url.Values{"service": args})
		}, func(news string) { r.errOut.line("%s", news) })
		if last.Service == "" || jsonapi.IsFinal(err) {
			return err
		}
		if code := map[rollout.Outcome]int{rollout.Out: exitRolledBack, rollout.Unknown: exitUnconfirmed}[outcome]; code != 0 {
			err = exitError{code, err}
		}
		return cmp.Or(r.printRollout(last), err)
	})
	return command
}
