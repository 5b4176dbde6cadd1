package main

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/protection"
	"github.com/rollcall-mesh/rollcall/internal/traffic"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

func newAllowCommand() *cobra.Command {
	command, r := newRemoteCommand(&cobra.Command{
		Use:   "allow SERVICE",
		Short: "Propose an allow list for a service, from the calls that were seen",
		Long: "Allow prints a policy that keeps the service's present entries, and adds each other app that has called it.\n" +
			"It changes nothing. The exit code is 3 if there is no such service, and 4 if a node did not answer.",
		Example: "  rollcall allow payments",
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, r *remote, args []string) error {
		proposal, err := get[protection.Proposal](ctx, r, "protection/proposal", url.Values{"service": args})
		if err != nil {
			return err
		}
		if r.wantsJSON() {
			err = r.out.json(proposal)
		} else {
			printProposal(r.out, proposal)
		}
		return cmp.Or(err, r.reportUnanswered(proposal.Unanswered))
	})
	command.ValidArgsFunction = r.completeNames(true, false)
	return command
}

// printProposal quotes names, since YAML would read some as numbers or aliases.
func printProposal(out screen, p protection.Proposal) {
	out.line("# From the calls that proxies reported in the last %s. Callers that use Eureka or DNS are not seen.", words.Span(time.Since(p.Since)))
	if n := p.Proxies.NotReporting; n > 0 {
		out.line("# Nor are the callers behind %s that do not report.", words.Share(n, n+p.Proxies.Reporting, "proxy"))
	}
	out.line("services:")
	out.line("  %q:", p.Service)
	if !p.Enforcing {
		out.line("    allow-dry-run: true  # remove this once rollcall traffic shows nothing that would be refused")
	}
	if len(p.Allow) == 0 {
		out.line("    allow: []  # no call was seen")
	} else {
		out.line("    allow:")
	}
	for _, entry := range p.Allow {
		out.line("      - %s%s", entryYAML(entry), entryComment(entry))
	}
	for _, app := range p.Refused {
		out.line("      # - %q  # has called, and the present list refuses it", app)
	}
}

func entryYAML(entry protection.Entry) string {
	var limits string
	if len(entry.Methods) > 0 {
		limits = ", methods: [" + strings.Join(entry.Methods, ", ") + "]"
	}
	if entry.PathPrefix != "" {
		limits += fmt.Sprintf(", path-prefix: %q", entry.PathPrefix)
	}
	if limits == "" {
		return fmt.Sprintf("%q", entry.App)
	}
	return fmt.Sprintf("{app: %q%s}", entry.App, limits)
}

func entryComment(entry protection.Entry) string {
	var notes []string
	if entry.New {
		notes = append(notes, "new")
	}
	if !entry.LastCall.IsZero() {
		notes = append(notes, "last called "+words.Span(time.Since(entry.LastCall))+" ago")
	} else if entry.App != "*" {
		notes = append(notes, "no call was seen")
	}
	if !entry.Exceeded.IsZero() {
		notes = append(notes, "made a call outside its entries "+words.Span(time.Since(entry.Exceeded))+" ago")
	}
	if entry.Uncertified {
		notes = append(notes, "has a proxy with no certificate")
	}
	if notes == nil {
		return ""
	}
	return "  # " + strings.Join(notes, "; ")
}

func (r *remote) explainCall(ctx context.Context, call protection.Call) error {
	x, err := get[protection.CallExplanation](ctx, r, "protection/call", call.Values())
	if err != nil {
		return err
	}
	if r.wantsJSON() {
		return cmp.Or(r.out.json(x), r.reportUnanswered(x.Unanswered))
	}
	r.out.line("%s", x.Verdict)
	return cmp.Or(r.printSteps(x.Steps), r.reportUnanswered(x.Unanswered))
}

// printProtection follows a service's verdict with that on its rules, if its policy has any.
func (r *remote) printProtection(ctx context.Context, service, policy string) error {
	if !strings.Contains("\n"+policy, "\nallow:") && !strings.Contains("\n"+policy, "\nrate-limit:") {
		return nil
	}
	p, err := get[protection.Protection](ctx, r, "protection", url.Values{"service": {service}})
	if err == nil {
		r.out.line("%s", p.Verdict)
	}
	return err
}

func printRefusals(out screen, refusals []traffic.Refusal) error {
	if len(refusals) == 0 {
		return nil
	}
	var rows [][]string
	for _, refusal := range refusals {
		rows = append(rows, []string{refusal.App, refusal.Caller, fmt.Sprint(refusal.Calls), words.Span(time.Since(refusal.Last)) + " ago", refusal.Reason.Words()})
	}
	out.line("")
	return out.table("APP\tCALLER\tCALLS\tLATEST\tAT ITS SIDECAR", rows)
}
