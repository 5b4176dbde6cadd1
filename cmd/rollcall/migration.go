package main

import (
	"context"
	"fmt"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/migration/views"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

// maxCallerRows keeps a large group's table to a screen. JSON lists them all.
const maxCallerRows = 20

func newMigrationCommand() *cobra.Command {
	command, _ := newRemoteCommand(&cobra.Command{
		Use:   "migration [VIEW [SERVICE]...]",
		Short: "Show which services each view has moved to sidecars, and what stands in the way",
		Long: "Migration asks every node who fetches each view and whether sidecars have accepted its ports.\n" +
			"Name a service that the view does not list yet to check it before the move.\n" +
			"The exit code is 4 if anything needs attention.",
		Example: "  rollcall migration\n  rollcall migration canary orders",
	}, showMigration)
	return command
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
