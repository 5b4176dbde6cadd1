package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

func newStatusCommand() *cobra.Command {
	command, _ := newRemoteCommand(&cobra.Command{
		Use:   "status",
		Short: "Show whether the node, its cluster, its services and its proxies are well",
		Args:  cobra.NoArgs,
	}, func(ctx context.Context, r *remote, _ []string) error {
		status, err := get[admin.Status](ctx, r, "status", nil)
		if err != nil {
			return err
		}
		if r.wantsJSON() {
			return r.out.json(status)
		}
		if status.Verdicts.Services.Text == "" {
			return fmt.Errorf("node %s runs version %s, whose status this command cannot sum up; use -o json, or that version's command", status.Node, status.Version)
		}
		if err := r.out.table("", statusRows(status)); err != nil || len(status.Cluster.Members) == 0 {
			return err
		}
		r.out.line("")
		return r.out.table("MEMBER\tURL\tVERSION\tINSTANCES\tPOLICY\tHEALTH", memberRows(status))
	})
	return command
}

func statusRows(s admin.Status) [][]string {
	rows := [][]string{
		{"node", fmt.Sprintf("%s, version %s, %s mode, up %s", s.Node, s.Version, s.Cluster.Mode, words.Span(s.Now.Sub(s.StartedAt)))},
		{"registry", fmt.Sprintf("%s, %s, %s", words.Plural(s.Services, "service"), words.Plural(s.Instances, "instance"), words.Plural(s.Endpoints, "endpoint"))},
		{"services", s.Verdicts.Services.Text},
		{"proxies", fmt.Sprintf("%d (%s)", s.Fleet.InSync+s.Fleet.Behind+s.Fleet.Rejecting+s.Fleet.Disconnected, s.Verdicts.Proxies.Text)},
	}
	for _, fact := range s.Facts {
		rows = append(rows, []string{fact.Name, fact.Text})
	}
	for _, warning := range s.Warnings {
		for _, line := range warning.Lines {
			rows = append(rows, []string{warning.Kind, line})
		}
	}
	return rows
}

func memberRows(s admin.Status) (rows [][]string) {
	for _, m := range s.Cluster.Members {
		policy, instances := m.PolicyDigest, ""
		if m.PolicyDiffers {
			policy += " (differs)"
		}
		if m.Version != "" {
			instances = strconv.Itoa(m.Instances)
		}
		rows = append(rows, []string{m.Name, m.URL, m.Version, instances, policy, s.Verdicts.Members[m.URL].Text})
	}
	return rows
}
