package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/traffic"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

const watchInterval = 2 * time.Second

type trafficCommand struct {
	by, caller     string
	callers, watch bool
}

func newTrafficCommand() *cobra.Command {
	var c trafficCommand
	command, r := newRemoteCommand(&cobra.Command{
		Use:   "traffic [SERVICE]",
		Short: "Show the rate, errors and latency of calls, and who makes them",
		Long: "Traffic shows the calls that proxies have reported in the last minute, merged over all nodes, worst first.\n" +
			"With --callers it lists who has called a service in the last 30 days.\n" +
			"The exit code is 4 if a node did not answer.",
		Example: "  rollcall traffic --watch\n  rollcall traffic orders --by version\n  rollcall traffic orders --callers",
		Args:    cobra.MaximumNArgs(1),
	}, c.run)
	command.ValidArgsFunction = r.completeNames(true, false)
	flags := command.Flags()
	flags.StringVar(&c.by, "by", "", "a row for each `kind`: service, caller, version or instance (default: caller for one service, else service)")
	flags.StringVar(&c.caller, "from", "", "show only the calls that this `app` makes")
	flags.BoolVar(&c.callers, "callers", false, "list who has called the service in the last 30 days")
	flags.BoolVarP(&c.watch, "watch", "w", false, "show it again every 2 seconds")
	command.MarkFlagsMutuallyExclusive("callers", "by")
	command.MarkFlagsMutuallyExclusive("callers", "from")
	completeWith(command, "by", string(traffic.ByService), string(traffic.ByCaller), string(traffic.ByVersion), string(traffic.ByInstance))
	return command
}

func (c *trafficCommand) run(ctx context.Context, r *remote, args []string) error {
	query := traffic.Query{By: traffic.Grouping(c.by), Caller: c.caller}
	if len(args) > 0 {
		query.Service, query.By = args[0], cmp.Or(query.By, traffic.ByCaller)
	}
	show := func(r *remote) error {
		if c.callers {
			return showCallers(ctx, r, query.Service)
		}
		return showTraffic(ctx, r, query)
	}
	if !c.watch {
		return show(r)
	}
	file, isFile := r.out.Writer.(*os.File)
	redraws := isFile && term.IsTerminal(int(file.Fd())) && !r.wantsJSON()
	for {
		var frame bytes.Buffer
		drawing := *r
		if drawing.out = (screen{&frame}); redraws {
			drawing.errOut = drawing.out
			frame.WriteString("\x1b[H\x1b[2J")
		}
		if !r.wantsJSON() {
			drawing.out.line("%s", time.Now().Format(time.TimeOnly))
		}
		err := show(&drawing)
		if ctx.Err() != nil {
			return nil
		} else if jsonapi.IsFinal(err) {
			return err
		} else if _, reported := errors.AsType[exitError](err); err != nil && !reported {
			drawing.errOut.line("Trying again: %v", err)
		}
		if !redraws && !r.wantsJSON() {
			drawing.out.line("")
		}
		if _, err := frame.WriteTo(r.out); err != nil || !wait.For(ctx, watchInterval) {
			return err
		}
	}
}

func showTraffic(ctx context.Context, r *remote, query traffic.Query) error {
	table, err := get[traffic.Table](ctx, r, "traffic", query.Values())
	if err == nil && len(table.Rows) == 0 && query.Service != "" {
		err = r.checkService(ctx, query.Service)
	}
	switch {
	case err != nil:
		return err
	case r.wantsJSON():
		err = r.out.json(table)
	case len(table.Rows)+len(table.Refusals) == 0:
		r.out.line("No such call was reported in the last minute.")
	default:
		err = cmp.Or(printTraffic(r.out, table), printRefusals(r.out, table.Refusals))
	}
	return cmp.Or(err, r.noteGaps(table.Proxies, table.Unanswered))
}

// checkService tells a misspelt name from that of a quiet service.
func (r *remote) checkService(ctx context.Context, name string) error {
	_, err := get[admin.ServiceReport](ctx, r, "service", url.Values{"name": {name}, "limit": {"1"}})
	if jsonapi.IsFinal(err) {
		return err
	}
	return nil
}

// noteGaps says what an answer cannot speak for.
func (r *remote) noteGaps(proxies traffic.Coverage, unanswered []cluster.Unanswered) error {
	switch all := proxies.Reporting + proxies.NotReporting; {
	case r.wantsJSON():
	case all == 0:
		r.out.line("No proxy is connected. Only calls through sidecars, gateways and proxyless gRPC are seen.")
	case proxies.NotReporting > 0:
		r.out.line("Not reporting: %s, whose calls are missing here. rollcall proxies lists them; print their bootstraps again.",
			words.Share(proxies.NotReporting, all, "proxy"))
	}
	return r.reportUnanswered(unanswered)
}

func printTraffic(out screen, table traffic.Table) error {
	header := map[traffic.Grouping]string{
		traffic.ByService: "SERVICE\tCALLS/S", traffic.ByCaller: "SERVICE\tCALLER\tCALLS/S", traffic.ByVersion: "SERVICE\tVERSION\tATTEMPTS/S",
		traffic.ByInstance: "INSTANCE\tADDRESS\tVERSION\tIN PROGRESS\tATTEMPTS/S",
	}[table.By]
	var rows [][]string
	for _, row := range table.Rows {
		cells := []string{row.Service}
		switch table.By {
		case traffic.ByCaller:
			cells = append(cells, row.Caller)
		case traffic.ByVersion:
			cells = append(cells, row.Version)
		case traffic.ByInstance:
			cells = []string{row.Instance, row.Address, row.Version, figure(row.InProgress)}
		}
		var notes []string
		if row.Trouble != "" {
			notes = append(notes, row.Trouble)
		}
		if row.Suspect != "" {
			notes = append(notes, "suspect, because "+row.Suspect)
		}
		health := string(row.Health)
		if notes != nil {
			health += ": " + strings.Join(notes, "; ")
		}
		rows = append(rows, append(cells, figure(row.Rate), figure(100*row.Errors)+"%", latency(row.P50), latency(row.P95), latency(row.P99), health))
	}
	return out.table(header+"\tERRORS\tP50\tP95\tP99\tHEALTH", rows)
}

// figure keeps about two digits, and shows nothing above zero as zero.
func figure(value float64) string {
	switch {
	case value == 0 || value >= 10:
		return strconv.FormatFloat(value, 'f', 0, 64)
	case value < 0.1:
		return "<0.1"
	}
	return strconv.FormatFloat(value, 'f', 1, 64)
}

func latency(millis float64) string {
	switch {
	case millis == 0:
		return ""
	case millis <= 1:
		return "<1ms"
	case millis < 1000:
		return fmt.Sprintf("%.0fms", millis)
	}
	return fmt.Sprintf("%.1fs", millis/1000)
}

func showCallers(ctx context.Context, r *remote, service string) error {
	list, err := get[traffic.Callers](ctx, r, "traffic/callers", url.Values{"service": {service}})
	if err == nil && len(list.Callers) == 0 {
		err = r.checkService(ctx, service)
	}
	if err != nil {
		return err
	}
	if r.wantsJSON() {
		return cmp.Or(r.out.json(list), r.noteGaps(list.Proxies, list.Unanswered))
	}
	var rows [][]string
	for _, caller := range list.Callers {
		rows = append(rows, []string{caller.Name, caller.Credential, caller.Ago.String() + " ago"})
	}
	if rows != nil {
		err = r.out.table("CALLER\tCREDENTIAL\tLAST CALL", rows)
	}
	had := list.Service + " has had " + words.Plural(len(rows), "known caller")
	switch known := time.Since(list.Since); {
	case known >= traffic.Retention-time.Hour:
		r.out.line("%s in the last 30 days.", had)
	case known < time.Minute:
		r.out.line("%s, but the records go back less than a minute.", had)
	default:
		r.out.line("%s, but the records go back only %s.", had, words.Span(known))
	}
	return cmp.Or(err, r.noteGaps(list.Proxies, list.Unanswered))
}
