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

	"github.com/rollcall-mesh/rollcall/cmd/rollcall/admin"
)

func init() { addCommand(newServicesCommand()) }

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
