package main

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/protection"
)

func newExplainCommand() *cobra.Command {
	var limit int
	var call protection.Call
	command, r := newRemoteCommand(&cobra.Command{
		Use:   "explain SERVICE|INSTANCE",
		Short: "Say why an instance gets traffic or does not, or where a service's traffic goes",
		Long: "Explain follows an instance from its lease through its status, the policy and the endpoints to each proxy.\n" +
			"With --from, it says whether an app may call a service, and whether that is enforced.\n" +
			instanceHelp + "\nThe exit code is 3 if nothing has the name, and 4 if a node did not answer.",
		Args: cobra.ExactArgs(1),
	}, func(ctx context.Context, r *remote, args []string) error {
		if call.Service = args[0]; call.From != "" {
			return r.explainCall(ctx, call)
		} else if call.Method+call.Path != "" {
			return exitError{exitUsage, errors.New("--method and --path need --from")}
		}
		query := url.Values{"name": args}
		found, err := get[admin.Found](ctx, r, "find", query)
		if err != nil {
			return err
		}
		if found.Service != "" {
			query.Set("limit", strconv.Itoa(limit))
			return r.explainService(ctx, query)
		}
		if found.App != "" && len(found.Instances) == 0 {
			r.errOut.line("%s is an app, and no service has that name. These are its instances.", found.App)
			return r.listInstances(ctx, url.Values{"app": args})
		}
		key, err := onlyOne(args[0], found)
		if err != nil {
			return err
		}
		query = admin.KeyQuery(key)
		query.Set("limit", strconv.Itoa(limit))
		return r.explainInstance(ctx, query)
	})
	command.ValidArgsFunction = r.completeNames(true, true)
	command.Flags().IntVarP(&limit, "limit", "n", 20, "how many proxies or instances to list; those in trouble come first")
	command.Flags().StringVar(&call.From, "from", "", "ask whether this `app` may call the service")
	command.Flags().StringVar(&call.Method, "method", "", "with --from, the `method` of the call")
	command.Flags().StringVar(&call.Path, "path", "", "with --from, the `path` of the call")
	return command
}

func (r *remote) explainInstance(ctx context.Context, query url.Values) error {
	x, err := get[admin.Explanation](ctx, r, "instance", query)
	if err != nil {
		return err
	}
	if r.wantsJSON() {
		return cmp.Or(r.out.json(x), r.reportUnanswered(x.Watchers.Unanswered))
	}
	r.out.line("%s", x.Key)
	r.out.line("%s", x.Verdict)
	return cmp.Or(r.printSteps(x.Steps), r.printWatchers(x.Watchers))
}

func (r *remote) printSteps(steps []admin.Step) error {
	r.out.line("")
	var rows [][]string
	for _, step := range steps {
		rows = append(rows, []string{string(step.Outcome), step.Name, step.Text})
	}
	return r.out.table("", rows)
}

func (r *remote) printWatchers(watchers admin.Proxies) (err error) {
	if watchers.Total > 0 {
		r.out.line("")
		err = r.proxyTable(watchers)
	}
	return cmp.Or(err, r.reportUnanswered(watchers.Unanswered))
}

func (r *remote) explainService(ctx context.Context, query url.Values) error {
	report, err := get[admin.ServiceReport](ctx, r, "service", query)
	if err != nil {
		return err
	}
	if r.wantsJSON() {
		return cmp.Or(r.out.json(report), r.reportUnanswered(report.Watchers.Unanswered))
	}
	r.out.line("%s", report.Name)
	r.out.line("%s", report.Verdict)
	if err := r.printProtection(ctx, report.Name, report.Policy); err != nil {
		return err
	}
	var rows [][]string
	for _, p := range report.Placements {
		name := strings.TrimPrefix(p.Instance.String(), "/")
		if p.Routed() {
			rows = append(rows, []string{name, p.Address.String(), p.Zone, strconv.Itoa(int(p.Weight)), strings.Join(p.Subsets, ","), routedText(p.Suspect, p.Avoided)})
		} else {
			rows = append(rows, []string{name, "", "", "", "", "no: " + p.Reason})
		}
	}
	if len(rows) > 0 {
		r.out.line("")
		if err := r.out.table("INSTANCE\tENDPOINT\tZONE\tWEIGHT\tSUBSETS\tROUTED", rows); err != nil {
			return err
		}
		r.out.noteMore(report.TotalPlacements - len(rows))
	}
	err = r.printWatchers(report.Watchers)
	r.out.line("")
	r.out.line("Policy in force:")
	for line := range strings.Lines(report.Policy) {
		r.out.line("  %s", strings.TrimSuffix(line, "\n"))
	}
	return err
}
