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

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/admin"
)

func newServicesCommand() *cobra.Command {
	var search string
	command, _ := newRemoteCommand(&cobra.Command{
		Use:   "services",
		Short: "List services, with how many of their instances get traffic",
		Args:  cobra.NoArgs,
	}, func(ctx context.Context, r *remote, _ []string) error {
		services, err := admin.GetAll(ctx, r.servers, "services", url.Values{"search": {search}},
			func(page admin.Services) ([]admin.Service, string) { return page.Services, page.Next })
		if err != nil {
			return err
		}
		if r.wantsJSON() {
			return r.out.json(admin.Services{Services: services, Total: len(services)})
		}
		header, explained := "SERVICE\tHEALTH\tENDPOINTS\tINSTANCES\tDRAINED\tSILENT\tZONES", slices.ContainsFunc(services, func(s admin.Service) bool { return s.Reason != "" })
		if explained {
			header += "\tWHY"
		}
		var rows [][]string
		for _, s := range services {
			row := []string{
				s.Name, string(s.Health), strconv.Itoa(s.Endpoints), strconv.Itoa(s.Instances), strconv.Itoa(s.Drained), strconv.Itoa(s.Silent), zonesText(s.Zones),
			}
			if explained {
				row = append(row, s.Reason)
			}
			rows = append(rows, row)
		}
		return r.out.table(header, rows)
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
