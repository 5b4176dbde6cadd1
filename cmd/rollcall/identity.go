package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/identity"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

func newIdentityCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "identity", Short: "Show and manage the certificates behind mutual TLS",
		Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(newIdentityStatusCommand(), newRotateCommand(), newWithdrawCommand(), newKeepCommand())
	return command
}

func newIdentityStatusCommand() *cobra.Command {
	command, _ := newRemoteCommand(&cobra.Command{
		Use:   "status",
		Short: "List the trusted roots, and each sidecar's certificate",
		Args:  cobra.NoArgs,
	}, func(ctx context.Context, r *remote, _ []string) error {
		status, err := get[identity.Status](ctx, r, identity.StatusRoute, nil)
		if err != nil {
			return err
		}
		if r.wantsJSON() {
			return cmp.Or(r.out.json(status), r.reportUnanswered(status.Unanswered))
		}
		r.out.line("Trust domain: %s", status.TrustDomain)
		if status.Rotation != "" {
			r.out.line("A rotation is at the step %q. It moves on while this runs: rollcall identity rotate", status.Rotation)
		}
		for _, problem := range status.Problems {
			r.out.line("Problem: %s", problem)
		}
		for _, target := range status.Unattended {
			r.out.line("No sidecar reports for %s at %s, which has an inbound port.", target.App, target.Address)
		}
		if len(status.Roots)+len(status.Sidecars) == 0 {
			r.out.line("No sidecar has a certificate.")
		}
		for _, table := range []struct {
			header string
			rows   [][]string
		}{
			{"ROOT\tAGE\tFROM\tSIGNS ON\tTRUSTED BY\tCERTIFICATES", rootRows(status)},
			{"APP\tSIDECAR\tINBOUND PORT\tROOT\tCERTIFICATE\tSTATE", holderRows(status)},
		} {
			if len(table.rows) > 0 {
				r.out.line("")
				err = cmp.Or(err, r.out.table(table.header, table.rows))
			}
		}
		return cmp.Or(err, r.reportUnanswered(status.Unanswered))
	})
	return command
}

func rootRows(status identity.Status) (rows [][]string) {
	for _, root := range status.Roots {
		from := root.Node
		if root.Region != "" {
			from = "region " + root.Region
		}
		rows = append(rows, []string{
			root.ID, words.Span(status.Now.Sub(time.UnixMilli(root.Born))), from, strings.Join(root.Signers, ", "),
			strconv.Itoa(root.TrustedBy), strconv.Itoa(root.Certificates),
		})
	}
	return rows
}

func holderRows(status identity.Status) (rows [][]string) {
	for _, h := range status.Sidecars {
		name, port, root, expiry, state := h.Name, "", h.Root, identity.Expiry(h.Expires, status.Now), "ok"
		if h.Inbound != nil {
			port = fmt.Sprintf("%d to %d", h.Inbound.Port, h.Inbound.AppPort)
		}
		switch h.Kind {
		case identity.Supplied:
			root = "supplied"
		case identity.Follower:
			name, expiry = h.String(), ""
		}
		if h.Silent {
			state = "silent for " + words.Span(status.Now.Sub(h.Heard))
		} else if !h.Overdue.IsZero() && h.Overdue.Before(status.Now) {
			state = "not renewed"
		} else if h.Unregistered {
			state = "no instance is registered at its address and port"
		}
		rows = append(rows, []string{h.App, name, port, root, expiry, state})
	}
	return rows
}

func newWithdrawCommand() *cobra.Command {
	command, _ := newRemoteCommand(&cobra.Command{
		Use:   "withdraw APP [IP:PORT]",
		Short: "Send callers back to an application's own port, once its sidecar is gone for good",
		Long: `An instance keeps its inbound port when its sidecar stops, so that a restart never turns calls into plain text.
Withdraw removes the port from those of an app's instances whose sidecars have stopped, or from the one at IP:PORT.`,
		Args: cobra.RangeArgs(1, 2),
	}, func(ctx context.Context, r *remote, args []string) error {
		query := url.Values{"app": args[:1], "address": args[1:]}
		addresses, err := jsonapi.CallAny[[]netip.AddrPort](ctx, r.servers, http.MethodPost, identity.WithdrawRoute, query)
		if err != nil {
			return err
		}
		if r.wantsJSON() {
			return r.out.json(addresses)
		}
		for _, address := range addresses {
			r.out.line("%s at %s has no inbound port now.", args[0], address)
		}
		return nil
	})
	return command
}
