package importer

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/migration/importer/spring"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

var (
	// cloudGatewayKey takes apart a relaxed name, under any of the prefixes that releases have used.
	cloudGatewayKey = regexp.MustCompile(`^spring\.cloud\.gateway\.(?:server\.webflux\.|server\.webmvc\.|mvc\.)?(?:routes\.(\d{1,9})\.)?(.*)$`)
	shortcutStart   = regexp.MustCompile(`^(\w+)=(.*)$`)
	// dropsPrefix matches the arguments of the usual RewritePath, which removes a prefix and nothing else.
	dropsPrefix = regexp.MustCompile(`^(/[\w/-]+?)/\??\(\?<(\w+)>\.\*\),/\$\\\{(\w+)\}$`)
)

// shortcut is a predicate or a filter, written as Name=a,b.
type shortcut struct {
	name string
	args []string
}

// shortcuts parts a list that has been joined with commas. An item with no arguments, such as TokenRelay, then looks
// like one more argument of the item before it, so callers must accept only the arguments that they expect.
func shortcuts(list string) (items []shortcut) {
	for _, part := range spring.Split(list) {
		if start := shortcutStart.FindStringSubmatch(part); start != nil {
			items = append(items, shortcut{start[1], []string{strings.TrimSpace(start[2])}})
		} else if last := len(items) - 1; last >= 0 {
			items[last].args = append(items[last].args, part)
		} else {
			items = append(items, shortcut{name: part})
		}
	}
	return items
}

// cloudGatewayRoutes returns Spring Cloud Gateway's routes in the order in which it tries them.
func (im *importer) cloudGatewayRoutes() (routes []*gatewayRoute) {
	fields := map[int]map[string]*key{}
	var shared []*key
	var obstacle string
	document := 0
	for _, k := range im.under(general, "spring.cloud.gateway.") {
		parts := cloudGatewayKey.FindStringSubmatch(k.name)
		if parts == nil {
			continue
		}
		switch field := parts[2]; {
		case parts[1] != "":
			if k.Document != document { // Spring takes a list whole from one document
				for _, route := range fields {
					for _, earlier := range route {
						earlier.leave("a later document or an active profile replaces the list of routes")
					}
				}
				document, fields = k.Document, map[int]map[string]*key{}
			}
			index, _ := strconv.Atoi(parts[1]) // it is at most nine digits
			if fields[index] == nil {
				fields[index] = map[string]*key{}
			}
			if fields[index][field] != nil {
				obstacle = "routes are listed under two prefixes, and which applies depends on the release"
			}
			fields[index][field] = k
		case field == "defaultfilters":
			shared = append(shared, k)
		case field == "enabled" && !im.is(k, true), field == "routes", strings.HasPrefix(field, "routesmap."),
			strings.HasPrefix(field, "defaultfilters."), strings.HasPrefix(field, "filter.removehopbyhop."):
			obstacle = "it is subject to " + spring.Printable(k.Key) + ", which cannot be carried over"
		}
	}
	orders := map[*gatewayRoute]int{}
	for _, index := range slices.Sorted(maps.Keys(fields)) {
		route := &gatewayRoute{}
		order, err := strconv.Atoi(cmp.Or(route.read(im, fields[index]["order"]), "0"))
		if err != nil || route.reason != "" {
			obstacle = "the order of the routes could not be read"
		}
		im.readCloudGatewayRoute(route, fields[index], shared)
		routes, orders[route] = append(routes, route), order
	}
	for _, route := range routes {
		route.leave(obstacle)
	}
	slices.SortStableFunc(routes, func(a, b *gatewayRoute) int { return cmp.Compare(orders[a], orders[b]) })
	return routes
}

func (im *importer) readCloudGatewayRoute(route *gatewayRoute, fields map[string]*key, defaultFilters []*key) {
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		if strings.HasPrefix(field, "metadata.") {
			continue
		}
		route.keys = append(route.keys, fields[field])
		if !slices.Contains([]string{"id", "uri", "order", "predicates", "filters"}, field) {
			route.leave("only predicates and filters of the form Name=arguments are read")
		}
	}
	for _, predicate := range shortcuts(route.read(im, fields["predicates"])) {
		all := func(prefix, part string) bool {
			return len(predicate.args) > 0 && !slices.ContainsFunc(predicate.args, func(arg string) bool {
				return !strings.HasPrefix(arg, prefix) || !strings.Contains(arg, part)
			})
		}
		switch {
		case predicate.name == "Path" && route.patterns == nil && all("/", ""):
			route.patterns = predicate.args
		case predicate.name == "Host" && route.hosts == nil && all("", "."):
			route.hosts = spring.Split(strings.ToLower(strings.Join(predicate.args, ",")))
		default:
			route.leave("an exposure matches only on Path and Host, and would take more requests than this route")
		}
	}
	if slices.ContainsFunc(route.hosts, func(host string) bool { return !address.IsName(host) }) {
		route.leave("its Host is a pattern; a gateway's wildcard would match more hosts")
	}
	if route.patterns == nil && route.hosts == nil {
		route.leave("it has no Path or Host")
	} else if route.patterns == nil {
		route.patterns = []string{"/**"}
	}
	service, balanced := strings.CutPrefix(route.read(im, fields["uri"]), "lb://")
	if !balanced {
		route.leave("its uri is not lb://SERVICE; give a service static endpoints, and expose that")
	}
	var filters []shortcut
	for _, k := range append(slices.Clip(defaultFilters), fields["filters"]) {
		filters = append(filters, shortcuts(route.read(im, k))...)
	}
	for _, pattern := range route.patterns {
		exposure := policy.Exposure{Service: strings.TrimSuffix(service, "/"), KeepPrefix: true}
		for _, filter := range filters {
			if !applyFilter(&exposure, strings.TrimSuffix(pattern, "/**"), filter) {
				route.leave("it has a filter or default filter that an exposure cannot stand for, and which may be what guards it")
			}
		}
		route.expose(pattern, exposure)
	}
	route.shared = defaultFilters
}

// applyFilter reports whether an exposure can do all that the filter does.
func applyFilter(exposure *policy.Exposure, root string, filter shortcut) bool {
	args := strings.Join(filter.args, ",")
	rewrite := dropsPrefix.FindStringSubmatch(args)
	switch name := filter.name; {
	case name == "RemoveRequestHeader" && len(filter.args) == 1:
		exposure.RequestHeaders.Remove = append(exposure.RequestHeaders.Remove, args)
	case name == "RemoveResponseHeader" && len(filter.args) == 1:
		exposure.ResponseHeaders.Remove = append(exposure.ResponseHeaders.Remove, args)
	case name == "PreserveHostHeader" && args == "", name == "StripPrefix" && args == "0":
	case name == "StripPrefix" && exposure.KeepPrefix && args == strconv.Itoa(strings.Count(root, "/")),
		name == "RewritePath" && exposure.KeepPrefix && rewrite != nil && rewrite[1] == root && rewrite[2] == rewrite[3]:
		exposure.KeepPrefix = false
	default:
		return false
	}
	return true
}
