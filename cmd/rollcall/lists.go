package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/cmd/rollcall/admin"
)

func init() {
	addCommand(newServicesCommand())
	addCommand(newInstancesCommand())
	addCommand(newProxiesCommand())
}

// longest asks for the longest page.
func longest(query url.Values) url.Values {
	query.Set("limit", strconv.Itoa(admin.MaxLimit))
	return query
}

func newServicesCommand() *cobra.Command {
	var search string
	command, _ := newRemoteCommand(&cobra.Command{
		Use:   "services",
		Short: "List services, with how many of their instances get traffic",
		Args:  cobra.NoArgs,
	}, func(ctx context.Context, r *remote, _ []string) error {
		all, query := admin.Services{Services: []admin.Service{}}, longest(url.Values{"search": {search}})
		for more := true; more; {
			page, err := get[admin.Services](ctx, r, "services", query)
			if err != nil {
				return err
			}
			all.Services, more = append(all.Services, page.Services...), page.Next != ""
			query.Set("after", page.Next)
		}
		if all.Total = len(all.Services); r.wantsJSON() {
			return r.out.json(all)
		}
		var rows [][]string
		for _, s := range all.Services {
			rows = append(rows, []string{
				s.Name, string(s.Health), strconv.Itoa(s.Endpoints), strconv.Itoa(s.Instances), strconv.Itoa(s.Drained), strconv.Itoa(s.Silent), zonesText(s.Zones),
			})
		}
		return r.out.table("SERVICE\tHEALTH\tENDPOINTS\tINSTANCES\tDRAINED\tSILENT\tZONES", rows)
	})
	command.Flags().StringVar(&search, "search", "", "list only names that contain this `text`")
	return command
}

func zonesText(zones map[string]int) string {
	if _, unzoned := zones[""]; unzoned && len(zones) == 1 {
		return ""
	}
	var parts []string
	for _, zone := range slices.Sorted(maps.Keys(zones)) {
		parts = append(parts, fmt.Sprintf("%s=%d", cmp.Or(zone, "none"), zones[zone]))
	}
	return strings.Join(parts, " ")
}

func newInstancesCommand() *cobra.Command {
	var search, only string
	command, r := newRemoteCommand(&cobra.Command{
		Use:   "instances [SERVICE|APP]",
		Short: "List instances, with their leases and why any gets no traffic",
		Args:  cobra.MaximumNArgs(1),
	}, func(ctx context.Context, r *remote, args []string) (err error) {
		query := url.Values{}
		if len(args) > 0 {
			if query, err = r.findGroup(ctx, args[0]); err != nil {
				return err
			}
		}
		query["search"], query["only"] = []string{search}, []string{only}
		return r.listInstances(ctx, query)
	})
	command.ValidArgsFunction = r.completeNames(true, false)
	command.Flags().StringVar(&search, "search", "", "list only those whose app, id, address, service or zone contains this `text`")
	command.Flags().StringVar(&only, "only", "", "list only one `kind`: unrouted, silent, drained, or a status such as DOWN")
	completeWith(command, "only", "unrouted", "silent", "drained", "UP", "DOWN", "STARTING", "OUT_OF_SERVICE", "UNKNOWN")
	return command
}

func (r *remote) listInstances(ctx context.Context, query url.Values) error {
	all := admin.Instances{Instances: []admin.Instance{}}
	for more := true; more; {
		page, err := get[admin.Instances](ctx, r, "instances", longest(query))
		if err != nil {
			return err
		}
		all.Instances, more = append(all.Instances, page.Instances...), page.Next != ""
		query.Set("after", page.Next)
	}
	if all.Total = len(all.Instances); r.wantsJSON() {
		return r.out.json(all)
	}
	var rows [][]string
	for _, i := range all.Instances {
		rows = append(rows, []string{i.String(), strings.Join(i.Services, ","), i.Address, i.Zone, string(i.Status), leaseText(i.Lease), trafficText(i)})
	}
	return r.out.table("INSTANCE\tSERVICES\tADDRESS\tZONE\tSTATUS\tLEASE\tROUTED", rows)
}

func leaseText(lease admin.Lease) string {
	switch {
	case lease.Left == nil:
		return ""
	case lease.Held != "":
		return "held"
	case lease.Silent:
		return lease.Left.String() + ",silent"
	}
	return lease.Left.String()
}

func trafficText(i admin.Instance) string {
	switch {
	case !i.Routed:
		return "no: " + i.Reason
	case i.Reason != "":
		return "in part: " + i.Reason
	}
	return "yes"
}

func newProxiesCommand() *cobra.Command {
	var search, state string
	command, _ := newRemoteCommand(&cobra.Command{
		Use:   "proxies",
		Short: "List the proxies of every node, those in trouble first",
		Long:  "List the proxies of every node, those in trouble first. The exit code is 4 if a node did not answer.",
		Args:  cobra.NoArgs,
	}, func(ctx context.Context, r *remote, _ []string) error {
		page, err := get[admin.Proxies](ctx, r, "proxies", longest(url.Values{"search": {search}, "state": {state}}))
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
	completeWith(command, "state", string(admin.InSync), string(admin.Behind), string(admin.Rejecting), string(admin.Disconnected))
	return command
}

func (r *remote) proxyTable(page admin.Proxies) error {
	header, aboutInstance := "PROXY\tADDRESS\tROLE\tZONE\tNODE\tAGE\tSTATE", len(page.Proxies) > 0 && page.Proxies[0].Sends != ""
	if aboutInstance {
		header = strings.Replace(header, "AGE", "SENDS TO IT", 1)
	}
	var rows [][]string
	for _, p := range page.Proxies {
		detail := cmp.Or(string(p.Sends), admin.Span(time.Since(p.Since)))
		state := string(p.State)
		switch p.State {
		case admin.Rejecting:
			state += ": " + p.Rejection
		case admin.Disconnected:
			state = p.Trouble()
		}
		rows = append(rows, []string{p.ID, p.Address, p.Role, p.Zone, p.Node, detail, state})
	}
	err := r.out.table(header, rows)
	r.noteMore(page.Total - len(rows))
	return err
}

func (r *remote) noteMore(omitted int) {
	if omitted > 0 {
		r.out.line("and %d more", omitted)
	}
}
