package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

func newStatusCommand() *cobra.Command {
	command, _ := newRemoteCommand(&cobra.Command{
		Use:   "status",
		Short: "Show a node's health, its cluster, and what self-preservation holds",
		Args:  cobra.NoArgs,
	}, func(ctx context.Context, r *remote, _ []string) error {
		status, err := get[admin.Status](ctx, r, "status", nil)
		if err != nil {
			return err
		}
		if r.wantsJSON() {
			return r.out.json(status)
		}
		if err := r.out.table("", statusRows(status)); err != nil || len(status.Cluster.Members) == 0 {
			return err
		}
		r.out.line("")
		return r.out.table("MEMBER\tURL\tVERSION\tINSTANCES\tPOLICY\tHEALTH", memberRows(status.Cluster.Members))
	})
	return command
}

func statusRows(s admin.Status) [][]string {
	rows := [][]string{
		{"node", fmt.Sprintf("%s, version %s, %s mode, up %s", s.Node, s.Version, s.Cluster.Mode, words.Span(s.Now.Sub(s.StartedAt)))},
		{"registry", fmt.Sprintf("%s, %s, %s", words.Plural(s.Services, "service"), words.Plural(s.Instances, "instance"), words.Plural(s.Endpoints, "endpoint"))},
		{"proxies", fmt.Sprintf("%d in sync, %d behind, %d rejecting, on this node", s.Proxies.InSync, s.Proxies.Behind, s.Proxies.Rejecting)},
		{"policy", s.PolicyDigest},
	}
	add := func(name, text string) {
		if text != "" {
			rows = append(rows, []string{name, text})
		}
	}
	if !s.Cluster.SyncedAt.IsZero() {
		add("synced", words.Span(s.Now.Sub(s.Cluster.SyncedAt))+" ago")
	}
	add("not ready", s.NotReady)
	add("cluster problem", s.Cluster.Problem)
	add("store problem", s.StoreProblem)
	for _, problem := range s.ConfigProblems {
		add("config problem", problem.Error())
	}
	for _, subset := range s.EmptySubsets {
		add("empty subset", subset.String())
	}
	if s.Lapsed > 0 {
		add("drained and gone", words.Plural(s.Lapsed, "instance")+"; list them with: rollcall instances --only drained")
	}
	if s.Preservation.On {
		add("self-preservation", fmt.Sprintf("on: %d of %d leases have fallen silent", s.Preservation.Fallen, s.Preservation.Total))
	}
	for _, holds := range s.Preservation.Holds {
		add("held", words.Plural(holds.Leases, "lease")+": "+holds.Explanation)
	}
	return rows
}

func memberRows(members []cluster.Member) (rows [][]string) {
	for _, m := range members {
		policy, instances := m.PolicyDigest, ""
		if m.PolicyDiffers {
			policy += " (differs)"
		}
		if m.Version != "" {
			instances = strconv.Itoa(m.Instances)
		}
		rows = append(rows, []string{m.Name, m.URL, m.Version, instances, policy, cmp.Or(m.Problem, "ok")})
	}
	return rows
}
