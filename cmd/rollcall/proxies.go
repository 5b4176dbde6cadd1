package main

import (
	"cmp"
	"context"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

func newProxiesCommand() *cobra.Command {
	var search, state string
	command, _ := newRemoteCommand(&cobra.Command{
		Use:   "proxies",
		Short: "List the proxies of every node, those in trouble first",
		Long:  "List the proxies of every node, those in trouble first. The exit code is 4 if a node did not answer.",
		Args:  cobra.NoArgs,
	}, func(ctx context.Context, r *remote, _ []string) error {
		page, err := get[admin.Proxies](ctx, r, "proxies", admin.Longest(url.Values{"search": {search}, "state": {state}}))
		if err != nil {
			return err
		}
		if r.wantsJSON() {
			err = r.out.json(page)
		} else {
			err = r.proxyTable(page)
		}
		return cmp.Or(err, r.reportUnanswered(page.Unanswered))
	})
	command.Flags().StringVar(&search, "search", "", "list only those whose id, cluster, address, role, zone or node contains this `text`")
	command.Flags().StringVar(&state, "state", "", "list only one `state`: in-sync, behind, rejecting or disconnected")
	completeWith(command, "state", string(cluster.InSync), string(cluster.Behind), string(cluster.Rejecting), string(cluster.Disconnected))
	return command
}

func (r *remote) proxyTable(page admin.Proxies) error {
	header, aboutInstance := "PROXY\tADDRESS\tROLE\tZONE\tNODE\tTRAFFIC\tAGE\tSTATE", len(page.Proxies) > 0 && page.Proxies[0].Sends != ""
	if aboutInstance {
		header = strings.Replace(header, "AGE", "SENDS TO IT", 1)
	}
	var rows [][]string
	for _, p := range page.Proxies {
		detail := cmp.Or(string(p.Sends), words.Span(time.Since(p.Since)))
		state := string(p.State)
		switch p.State {
		case cluster.Rejecting:
			state += ": " + p.Rejection
		case cluster.Behind:
			state += ": " + p.Trouble()
		case cluster.Disconnected:
			state = p.Trouble()
		}
		rows = append(rows, []string{p.ID, p.Address, p.Role, p.Zone, p.Node, cmp.Or(string(p.Reports), "not reporting"), detail, state})
	}
	err := r.out.table(header, rows)
	r.out.noteMore(page.Total - len(rows))
	return err
}
