package routing

import (
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// generator fills the policy's own types with values on both sides of every limit, and then removes what the
// validator refuses. So it covers new settings unasked, and finds what the validator should refuse and does not.
type generator struct {
	*rand.Rand
	// texts are the values for the strings, and the keys for the maps, under each YAML key.
	texts map[string][]string
	// ports are the test's own, for sidecars to open.
	ports []int
}

var (
	oddTexts  = []string{"", "a", "X-User", "Host", ":path", "/", "/a/b", "/a%2Fb?c=%", "a b", "a\nb", "%REQ(x)%", "%PER_REQUEST_STATE(%)%", "é", "*", "-", "_.-", "x-bin"}
	numbers   = []int{-1, 0, 0, 1, 1, 2, 5, 20, 100, 404, 503, 1e6, 1e9, 1 << 32}
	durations = []time.Duration{0, 1, time.Millisecond, 1500 * time.Microsecond, time.Second, time.Minute, 8760 * time.Hour, 1 << 62}
)

func pick[T any](g generator, values []T) T { return values[g.IntN(len(values))] }

func (g generator) text(key string) string {
	if texts := g.texts[key]; texts != nil {
		return pick(g, texts)
	}
	return pick(g, oddTexts)
}

func (g generator) value(t reflect.Type, key, enum string) any {
	switch {
	case t == reflect.TypeFor[policy.Filter]():
		// Only Envoy can judge a filter's configuration, so this one is sound.
		return harness.Object{
			"name": g.text("name"), "services": []any{g.text("services")}, "authorizes": g.IntN(2) == 0,
			"type": "envoy.extensions.filters.http.buffer.v3.Buffer", "config": harness.Object{"max_request_bytes": 1 << 20},
		}
	case t == reflect.TypeFor[policy.JWT]():
		keys := pick(g, []string{"jwks-file", "jwks-service"})
		jwt := harness.Object{"issuer": g.text("issuer"), "audiences": []any{"a", g.text("audiences")}, keys: g.text(keys)}
		jwt["jwks-path"] = g.text("prefix")
		return jwt
	case t == reflect.TypeFor[policy.Route]():
		return g.route()
	case key == "local-port":
		return pick(g, append([]int{-1, 0, 1 << 16}, g.ports...))
	case t == reflect.TypeFor[time.Duration]() && key == "interval":
		return pick(g, durations[4:]).String() // health checks each millisecond would only heat the machine
	case key == "for":
		return pick(g, durations[:4]).String() // the test's own calls wait this long
	case t == reflect.TypeFor[time.Duration]():
		return pick(g, durations).String()
	case t.Kind() == reflect.String && enum != "" && g.texts[key] == nil:
		return pick(g, strings.Split(enum, ","))
	}
	switch t.Kind() {
	case reflect.Pointer:
		return g.value(t.Elem(), key, enum)
	case reflect.Bool:
		return g.IntN(2) == 0
	case reflect.Int, reflect.Float64:
		return pick(g, numbers)
	case reflect.String:
		return g.text(key)
	case reflect.Slice:
		list := []any{}
		for range g.IntN(5) {
			list = append(list, g.value(t.Elem(), key, enum))
		}
		return list
	case reflect.Map:
		object := harness.Object{}
		for range 1 + g.IntN(6) {
			object[g.text(key)] = g.value(t.Elem(), "", "")
		}
		return object
	}
	return g.object(t)
}

// route has one destination, or repairs would strip most routes of their options.
func (g generator) route() harness.Object {
	route, destinations := g.object(reflect.TypeFor[policy.Route]()), []string{"to", "split", "service"}
	kept := pick(g, destinations)
	maps.DeleteFunc(route, func(key string, _ any) bool { return key != kept && slices.Contains(destinations, key) })
	return route
}

func (g generator) object(t reflect.Type) harness.Object {
	object := harness.Object{}
	for _, field := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if field.IsExported() && !field.Anonymous && (options == "" || g.IntN(4) > 0) {
			object[name] = g.value(field.Type, g.keyOf(t, name), field.Tag.Get("enum"))
		}
	}
	return object
}

// keyOf tells apart the keys that mean different things in different places.
func (g generator) keyOf(owner reflect.Type, key string) string {
	if qualified := owner.Name() + "." + key; g.texts[qualified] != nil {
		return qualified
	}
	return key
}

func (g generator) policy(t *testing.T) harness.Object {
	t.Helper()
	tree := g.value(reflect.TypeFor[policy.File](), "", "")
	for {
		var file policy.File
		harness.Must(t, yaml.Unmarshal([]byte(toYAML(t, tree)), &file))
		problems := file.Validate()
		if len(problems) == 0 {
			return tree.(harness.Object)
		}
		tree, _ = g.without(tree, problems[0].Path)
	}
}

// without removes as little as it can at the path: one key of an object, else the value, else what leads to it.
func (g generator) without(tree any, path []string) (rest any, removed bool) {
	if len(path) == 0 {
		object, _ := tree.(harness.Object)
		if removed = len(object) > 0; removed {
			delete(object, pick(g, slices.Sorted(maps.Keys(object))))
		}
		return tree, removed
	}
	switch node := tree.(type) {
	case harness.Object:
		child, found := node[path[0]]
		if node[path[0]], removed = g.without(child, path[1:]); !removed {
			delete(node, path[0])
		}
		return node, found
	case []any:
		i, _ := strconv.Atoi(path[0])
		if node[i], removed = g.without(node[i], path[1:]); !removed {
			node = slices.Delete(node, i, i+1)
		}
		return node, true
	default:
		return tree, false
	}
}

func toYAML(t *testing.T, tree any) string {
	t.Helper()
	text, err := yaml.Marshal(tree)
	harness.Must(t, err)
	return string(text)
}
