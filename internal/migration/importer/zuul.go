package importer

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/migration/importer/spring"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// zuulRoutes returns Zuul's routes in the order in which it tries them, after one that stands for its ignored patterns.
func (im *importer) zuulRoutes() (routes []*gatewayRoute) {
	var names []string
	fields := map[string]map[string]*key{}
	all := im.under(general, "zuul.routes.")
	for _, k := range all {
		if path := spring.Path(k.Key); len(path) > 2 {
			if fields[path[2]] == nil {
				names, fields[path[2]] = append(names, path[2]), map[string]*key{}
			}
			fields[path[2]][spring.Relax(strings.Join(path[3:], "."))] = k
		}
	}
	byPattern := map[string]*gatewayRoute{}
	for _, name := range names {
		route := im.zuulRoute(name, fields[name])
		routes = append(routes, route)
		for _, pattern := range route.patterns {
			if replaced := byPattern[pattern]; replaced != nil {
				replaced.leave("another route has the same path")
			}
			byPattern[pattern] = route
		}
	}
	// Only one YAML document gives routes an order. Otherwise any route that is left may come first.
	if slices.ContainsFunc(all, func(k *key) bool {
		return k.Document != all[0].Document || strings.HasSuffix(strings.ToLower(k.File), ".properties")
	}) {
		slices.SortStableFunc(routes, func(a, b *gatewayRoute) int {
			return cmp.Or(cmp.Compare(b.reason, a.reason), cmp.Compare(len(strings.Join(b.patterns, "")), len(strings.Join(a.patterns, ""))))
		})
	}
	// Zuul tries its route for all paths last, wherever that is written.
	if fallback := byPattern[im.zuulPrefix(&gatewayRoute{})+"/**"]; fallback != nil {
		routes = append(slices.DeleteFunc(routes, func(route *gatewayRoute) bool { return route == fallback }), fallback)
	}
	if k := im.general("zuul.ignored-patterns"); k != nil && routes != nil {
		ignored := &gatewayRoute{keys: []*key{k}}
		for _, pattern := range spring.Split(ignored.read(im, k)) {
			ignored.patterns = append(ignored.patterns, rooted(pattern))
		}
		if ignored.patterns != nil || ignored.reason != "" {
			ignored.leave("an exposure has no exceptions, so the routes that these patterns overlap are left too")
			routes = slices.Insert(routes, 0, ignored)
		}
	}
	return routes
}

func (im *importer) zuulPrefix(route *gatewayRoute) string {
	return strings.TrimSuffix(rooted(route.read(im, im.general("zuul.prefix"))), "/")
}

func (im *importer) zuulRoute(name string, fields map[string]*key) *gatewayRoute {
	route := &gatewayRoute{shared: usable(
		im.general("zuul.prefix"), im.general("zuul.strip-prefix"), im.general("zuul.sensitive-headers"), im.general("zuul.ignored-headers"),
	)}
	own := func(field string) *key {
		k := fields[field]
		if delete(fields, field); k != nil {
			route.keys = append(route.keys, k)
		}
		return k
	}
	strips := func(k *key) bool {
		route.read(im, k)
		value, ok := im.boolean(k)
		if k != nil && !ok {
			route.leave("its strip-prefix could not be read")
		}
		return k == nil || value
	}
	id := cmp.Or(route.read(im, own("id")), name)
	path := rooted(cmp.Or(route.read(im, cmp.Or(own("path"), own(""))), id+"/**"))
	prefix := im.zuulPrefix(route)
	if route.reason == "" {
		route.patterns = []string{prefix + path}
	}
	if own("url") != nil || own("location") != nil {
		route.leave("it leads to a URL; give a service static endpoints, and expose that")
	}
	stripsOwn, stripsShared := strips(own("stripprefix")), strips(im.general("zuul.strip-prefix"))
	if path == "/**" {
		stripsOwn = stripsShared
	} else if prefix != "" && stripsOwn != stripsShared {
		route.leave("it strips only part of its prefix; expose it by hand, with a route that has rewrite-prefix")
	}

	// Zuul keeps these headers from both the service and the caller.
	hidden := []string{"Cookie", "Set-Cookie", "Authorization"}
	if k := cmp.Or(own("sensitiveheaders"), im.general("zuul.sensitive-headers")); k != nil {
		hidden = spring.Split(route.read(im, k))
	}
	edit := policy.HeaderEdit{Remove: append(hidden, spring.Split(route.read(im, im.general("zuul.ignored-headers")))...)}
	route.expose(prefix+path, policy.Exposure{
		Service:     cmp.Or(route.read(im, own("serviceid")), name),
		KeepPrefix:  !stripsOwn,
		HeaderEdits: policy.HeaderEdits{RequestHeaders: edit, ResponseHeaders: edit},
	})
	for field, k := range fields {
		if field != "retryable" {
			const unknown = "the route has a key that an exposure cannot stand for"
			k.leave(unknown)
			route.leave(unknown)
		}
	}
	return route
}
