package main

import (
	"cmp"
	"context"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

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
	var lapsed []admin.Lapsed
	instances, err := admin.GetAll(ctx, r.servers, "instances", query, func(page admin.Instances) ([]admin.Instance, string) {
		lapsed = append(lapsed, page.Lapsed...)
		return page.Instances, page.Next
	})
	if err != nil {
		return err
	}
	if r.wantsJSON() {
		return r.out.json(admin.Instances{Instances: instances, Total: len(instances), Lapsed: lapsed})
	}
	var rows [][]string
	for _, i := range instances {
		rows = append(rows, []string{i.String(), strings.Join(i.Services, ","), i.Address, i.Zone, string(i.Status), cmp.Or(string(i.Imported), leaseText(i.Lease)), trafficText(i)})
	}
	if err := r.out.table("INSTANCE\tSERVICES\tADDRESS\tZONE\tSTATUS\tLEASE\tROUTED", rows); err != nil || len(lapsed) == 0 {
		return err
	}
	rows = nil
	for _, l := range lapsed {
		rows = append(rows, []string{l.String(), l.Address, string(l.Override), l.At.Local().Format(time.DateTime), l.Cause(), words.Span(time.Until(l.Until))})
	}
	r.out.line("")
	r.out.line("These are no longer registered, and keep their override if they come back. rollcall undrain removes it.")
	return r.out.table("INSTANCE\tADDRESS\tOVERRIDE\tSET\tBY\tENDS IN", rows)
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
	return routedText(i.Suspect, i.Avoided)
}

func routedText(suspect string, avoided bool) string {
	if avoided {
		return "as a last resort: " + suspect
	}
	if suspect != "" {
		return "while it answers: " + suspect
	}
	return "yes"
}
