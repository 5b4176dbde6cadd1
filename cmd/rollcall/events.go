package main

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/wait"
)

func newEventsCommand() *cobra.Command {
	var search string
	var limit int
	var follow bool
	command, r := newRemoteCommand(&cobra.Command{
		Use:   "events [SERVICE|APP]",
		Short: "Show who registered, cancelled, expired or was drained, and how the policy changed",
		Long:  "Show who registered, cancelled, expired or was drained, and how the policy changed. As JSON, each event is one line.",
		Args:  cobra.MaximumNArgs(1),
	}, func(ctx context.Context, r *remote, args []string) error {
		query := url.Values{"service": args, "search": {search}, "limit": {strconv.Itoa(limit)}}
		page, err := get[admin.Events](ctx, r, "events", query)
		if err != nil {
			return err
		}
		// A change to the defaults is listed under any name.
		if len(args) > 0 && !slices.ContainsFunc(page.Events, func(e admin.Event) bool { return e.Subject != "defaults" }) {
			if _, err := r.findGroup(ctx, args[0]); err != nil && !follow {
				return err
			} else if err != nil {
				r.errOut.line("Following, though %v.", err)
			}
		}
		if err := r.printEvents(page.Events); err != nil || !follow {
			return err
		}
		return r.followEvents(ctx, admin.Longest(query), page.Next)
	})
	command.ValidArgsFunction = r.completeNames(true, false)
	command.Flags().BoolVarP(&follow, "follow", "f", false, "go on showing events as they happen, through server restarts")
	command.Flags().IntVarP(&limit, "limit", "n", 50, "how many recent events to show")
	command.Flags().StringVar(&search, "search", "", "show only events whose kind, instance or cause contains this `text`")
	return command
}

func (r *remote) followEvents(ctx context.Context, query url.Values, after int64) error {
	query.Set("wait", (jsonapi.RequestTimeout / 2).String())
	for lost := false; ; {
		query.Set("after", strconv.FormatInt(after, 10))
		page, err := get[admin.Events](ctx, r, "events", query)
		switch {
		case ctx.Err() != nil:
			return nil
		case jsonapi.IsFinal(err):
			return err
		case err != nil:
			if !lost {
				r.errOut.line("Trying again, and events may be missed: %v", err)
			}
			wait.For(ctx, time.Second)
		case page.Missed:
			r.errOut.line("Some events were missed: they came faster than they were read.")
		}
		lost, after = err != nil, max(after, page.Next)
		if err := r.printEvents(page.Events); err != nil {
			return err
		}
	}
}

func (r *remote) printEvents(events []admin.Event) error {
	for _, e := range events {
		if r.wantsJSON() {
			if err := r.out.json(e); err != nil {
				return err
			}
			continue
		}
		what := fmt.Sprintf("%s  by %s", e.Key, e.Cause())
		if e.Subject != "" {
			what = e.Subject + "  " + e.Detail
		} else if e.Status != "" {
			what = fmt.Sprintf("%s (%s)  by %s", e.Key, e.Status, e.Cause())
		}
		r.out.line("%s  %-11s  %s", e.At.Local().Format(time.DateTime), e.Kind, what)
	}
	return nil
}
