package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

// restart replaces the loader as a server's start does.
func (s *site) restart() {
	s.Helper()
	saved, sources := s.loader.LastGood(), s.loader.sources
	var err error
	s.loader, err = sources.LoadToServe()
	s.must(err)
	s.must(s.loader.Recall(saved))
}

func TestARestartChangesNoPolicy(t *testing.T) {
	const typo = "services: {Orders: {balancng: random}}\n"
	for name, test := range map[string]struct {
		// files are written in one step; "-" removes one.
		files    map[string]string
		services string
		// kept says that orders has the policy that it had, its defaults included.
		kept bool
	}{
		"a typo":                          {map[string]string{"teams/a.yaml": typo}, "carts orders stock", true},
		"an emptied file":                 {map[string]string{"teams/a.yaml": ""}, "carts orders stock", true},
		"a new file with a typo":          {map[string]string{"teams/c.yaml": "services: {new: {x: y}}"}, "carts orders stock", true},
		"a claim on another's service":    {map[string]string{"teams/0.yaml": "services: {orders: {}}"}, "carts orders stock", true},
		"a claim on the config file's":    {map[string]string{"teams/b.yml": "services: {stock: {}}"}, "carts orders stock", true},
		"a move with a typo":              {map[string]string{"teams/a.yaml": "{}", "teams/c.yaml": typo}, "carts orders stock", true},
		"a rename with a typo":            {map[string]string{"teams/a.yaml": "-", "teams/c.yaml": "services: [orders"}, "carts orders stock", true},
		"a move to an emptied file":       {map[string]string{"teams/a.yaml": "{}", "teams/b.yml": ""}, "carts orders stock", true},
		"a move out of the config file":   {map[string]string{"rollcall.yaml": "policy-dir: teams", "teams/c.yaml": "service: {stock: {}}"}, "carts orders stock", true},
		"a removal beside another's typo": {map[string]string{"teams/b.yml": "-", "teams/a.yaml": typo}, "orders stock", true},
		"a removal":                       {map[string]string{"teams/a.yaml": "-"}, "carts stock", false},
	} {
		for _, running := range []bool{true, false} {
			t.Run(name, func(t *testing.T) {
				s := newSite(t)
				s.write("rollcall.yaml", "policy-dir: teams\nservices: {stock: {}}\naccess: {anonymous: {roles: [read]}}\n")
				s.write("teams/a.yaml", "defaults: {balancing: random}\nservices: {orders: {retries: {statuses: []}, subsets: {old: {version: 1.10}}}}\n")
				s.must(s.load())
				orders := s.loader.Current().Policy.Service("orders")
				for file, text := range test.files {
					if s.write(file, text); text == "-" {
						s.must(os.Remove(filepath.Join(s.dir, file)))
					}
				}
				steps := []func(){s.restart, s.restart}
				if running {
					steps[0] = func() { s.loader.reload() }
				}
				for i, step := range steps {
					step()
					got := s.loader.Current()
					if names := strings.Join(got.Policy.Names(), " "); names != test.services {
						t.Errorf("step %d: services are %q, want %q", i, names, test.services)
					}
					if kept := reflect.DeepEqual(got.Policy.Service("orders"), orders); kept != test.kept || kept != (got.Problems != nil) {
						t.Errorf("step %d: orders has %+v, with problems %v", i, got.Policy.Service("orders"), got.Problems)
					}
					if _, edited := test.files["rollcall.yaml"]; !edited && got.Access.Anonymous == nil {
						t.Errorf("step %d: the access section was dropped", i)
					}
				}
			})
		}
	}
}

func TestAMoveEndsWhenTheFileIsFixedOrTheMoveUndone(t *testing.T) {
	for _, file := range []string{"teams/a.yaml", "teams/c.yaml"} {
		s := newSite(t)
		s.must(s.load())
		s.write("teams/a.yaml", "{}")
		s.write("teams/c.yaml", "services: {orders: {x: y}}")
		s.expect("carts orders", "teams/c.yaml:1: services.orders.x: unknown key", "teams/c.yaml: services.orders: may have moved to this file")
		s.write(file, "services: {orders: {balancing: random}}")
		if got := s.loader.reload(); got.moving != nil || got.Policy.Service("orders").Balancing != "random" {
			t.Errorf("after a change to %s, orders has %+v", file, got.Policy.Service("orders"))
		}
	}
}

func TestABrokenConfigFileOrAMissingDirectoryIsNeverTolerated(t *testing.T) {
	for _, text := range []string{"policy-dir: teams\nservices:\n  access: {anonymous: {roles: []}}\n", "policy-dir: missing\n"} {
		s := newSite(t)
		s.write("rollcall.yaml", text)
		if _, err := (&Sources{Path: filepath.Join(s.dir, "rollcall.yaml")}).LoadToServe(); err == nil {
			t.Errorf("a server would start with:\n%s", text)
		}
	}
}

func TestChangesSayWhatDiffers(t *testing.T) {
	s := newSite(t)
	s.write("teams/a.yaml", "services: {orders: {timeouts: {connect: 1s}, subsets: {a: {v: '1'}}, routes: [{split: {a: 9}}]}, moved: {}}\n")
	s.must(s.load())
	before := s.loader.Current()
	s.write("teams/a.yaml", "services: {orders: {timeouts: {connect: 2s}, subsets: {a: {v: '1'}}, routes: [{split: {a: 5}}], retries: {statuses: [503]}}}\n")
	s.write("teams/b.yml", "services: {moved: {}}\ndefaults: {balancing: random}\n")
	want := []Change{
		{"defaults", "", `added; balancing: unset -> "random"`},
		{"services.carts", "carts", "removed"},
		{"services.orders", "orders", `retries.statuses: unset -> [503]; routes.0.split.a: 9 -> 5; timeouts.connect: "1s" -> "2s"`},
	}
	if got := Changes(before, s.loader.reload()); !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
