package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/migration/views"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

// maxCallerRows keeps a large group's table to a screen. JSON lists them all.
const maxCallerRows = 20

func newMigrationCommand() *cobra.Command {
	var retry bool
	command, _ := newRemoteCommand(&cobra.Command{
		Use:   "migration [VIEW [SERVICE]...]",
		Short: "Show which services each view has moved to sidecars, and what stands in the way",
		Long: "Migration asks every node who fetches each view and whether sidecars have accepted its ports.\n" +
			"Name a service that the view does not list yet to check it before the move.\n" +
			"The exit code is 4 if anything needs attention.",
		Example: "  rollcall migration\n  rollcall migration canary orders",
	}, func(ctx context.Context, r *remote, args []string) error {
		if retry {
			return retryMove(ctx, r, args)
		}
		return showMigration(ctx, r, args)
	})
	command.Flags().BoolVar(&retry, "retry", false, "make a move again that was undone because sidecars failed its calls")
	return command
}

func retryMove(ctx context.Context, r *remote, args []string) error {
	if len(args) != 2 {
		return exitError{exitUsage, errors.New("--retry needs one view and one service")}
	}
	move, err := jsonapi.CallAny[views.Retried](ctx, r.servers, http.MethodPost, "migration/retry", url.Values{"view": args[:1], "service": args[1:]})
	if err != nil {
		return err
	}
	if r.wantsJSON() {
		return r.out.json(move)
	}
	r.out.line("View %s moves %s as soon as its sidecars are ready. Follow it with: rollcall migration %[1]s", move.View, move.Service)
	return nil
}

func showMigration(ctx context.Context, r *remote, args []string) error {
	query := url.Values{}
	if len(args) > 0 {
		query = url.Values{"view": args[:1], "service": args[1:]}
	}
	report, err := get[views.Report](ctx, r, "migration", query)
	if err != nil {
		return err
	}
	if r.wantsJSON() {
		err = r.out.json(report)
	} else {
		err = printMigration(r.out, report)
	}
	if err == nil && len(report.Problems) > 0 {
		return exitError{exitUnconfirmed, nil}
	}
	return err
}

func printMigration(out screen, report views.Report) error {
	if len(report.Views) == 0 {
		out.line("The config has no views.")
	}
	for i, view := range report.Views {
		if i > 0 {
			out.line("")
		}
		out.line("View %s: %s", view.Name, words.Plural(len(view.Callers), "caller"))
		if err := printCallers(out, view.Callers); err != nil {
			return err
		}
		if err := printMoves(out, view.Services); err != nil {
			return err
		}
	}
	if len(report.Problems) > 0 {
		out.line("")
	}
	for _, problem := range report.Problems {
		out.line("! %s", problem)
	}
	return nil
}

func printCallers(out screen, callers []views.Caller) error {
	if len(callers) == 0 {
		return nil
	}
	var lacking, served [][]string
	for _, caller := range callers {
		fetched := caller.Ago.String() + " ago"
		if caller.Sidecar {
			served = append(served, []string{caller.Address.String(), fetched, "connected", caller.UserAgent})
		} else {
			lacking = append(lacking, []string{caller.Address.String(), fetched, "NONE", caller.UserAgent})
		}
	}
	rows := append(lacking, served...)
	if more := len(rows) - maxCallerRows; more > 0 {
		rows = append(rows[:maxCallerRows], []string{fmt.Sprintf("and %d more", more)})
	}
	out.line("")
	return out.table("CALLER\tFETCHED\tSIDECAR\tCLIENT", rows)
}

func printMoves(out screen, services []views.ServiceReport) error {
	if len(services) == 0 {
		return nil
	}
	var rows [][]string
	for _, s := range services {
		row := []string{s.Name, "", string(s.State), ""}
		if tally := s.Sidecars; s.Port != 0 {
			row[1] = strconv.Itoa(int(s.Port))
			row[3] = fmt.Sprintf("%d of %d", tally.Accepted, tally.Accepted+tally.Pending+tally.Rejecting)
		}
		// The other states' reasons are among the problems.
		if s.Reason != "" && (s.State == views.Moved || s.State == views.Closing) {
			row[3] += "; " + s.Reason
		}
		rows = append(rows, row)
	}
	out.line("")
	return out.table("SERVICE\tPORT\tSTATE\tSIDECARS THAT ACCEPTED", rows)
}
