//go:build interop

// Package precedence gives the same generated config files to the importer and to a running Spring, which must
// resolve every key to the same value.
package precedence

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
	"github.com/rollcall-mesh/rollcall/internal/migration/importer"
	"github.com/rollcall-mesh/rollcall/internal/migration/importer/spring"
	"github.com/rollcall-mesh/rollcall/internal/seed"
)

const applications = 200

func TestTheImporterResolvesWhatSpringDoes(t *testing.T) {
	for _, release := range []programs.Release{programs.Hoxton, programs.Spring2026} {
		t.Run(release.Cloud, func(t *testing.T) {
			t.Parallel()
			g := generator{seed.Rand(0), release == programs.Hoxton}
			root := t.TempDir()
			var apps []application
			var folders []string
			for i := range applications {
				apps, folders = append(apps, g.application()), append(folders, filepath.Join(root, strconv.Itoa(i)))
				apps[i].save(t, folders[i])
			}
			resolver := programs.BuildResolver(t, release).Command(folders...)
			harness.Must(t, harness.Exec(root, resolver.Path, resolver.Args...))

			failures := 0
			for i, app := range apps {
				if err := app.compare(t, release, folders[i]); err != nil {
					if failures++; failures <= 3 {
						t.Errorf("application %d, %v\n%v", i, app, err)
					}
				}
			}
			if failures > 0 {
				t.Errorf("%d of %d applications differ", failures, applications)
			}
		})
	}
}

func (a application) save(t *testing.T, folder string) {
	var args []string
	if a.profiles != nil {
		args = append(args, "--spring.profiles.active="+strings.Join(a.profiles, ","))
	}
	// Since 2020.0, an application that has bootstrap files has to ask for them.
	if slices.ContainsFunc(a.files, func(f file) bool { return strings.Contains(f.name, "bootstrap") }) {
		args = append(args, "--spring.cloud.bootstrap.enabled=true")
	}
	texts := map[string]string{"args": strings.Join(args, "\n"), "keys": strings.Join(a.keys, "\n")}
	for _, f := range a.files {
		texts[f.name] = f.text(a.keys)
	}
	harness.Must(t, os.MkdirAll(filepath.Join(folder, "config"), 0o700))
	for name, text := range texts {
		harness.Must(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
}

// compare imports the files twice. Told the release, the importer must agree with Spring. If not, it may also ask for it.
func (a application) compare(t *testing.T, release programs.Release, folder string) error {
	if reason, err := os.ReadFile(filepath.Join(folder, "refused")); err == nil {
		return fmt.Errorf("the application did not start: %s", reason)
	}
	want := map[string]string{}
	for _, line := range strings.Fields(harness.ReadFile(t, filepath.Join(folder, "resolved"))) {
		key, value, _ := strings.Cut(line, "=")
		want[key] = value
	}
	for _, told := range []string{release.Cloud, ""} {
		got, err := a.imported(told)
		switch {
		case err != nil && told == "" && strings.Contains(err.Error(), "--spring-cloud"):
		case err != nil:
			return err
		case !maps.Equal(got, want):
			return fmt.Errorf("with --spring-cloud=%s the documents rank %v, and in Spring %v:\n%s",
				told, ranking(got), ranking(want), harness.ReadFile(t, filepath.Join(folder, "sources")))
		}
	}
	return nil
}

// imported returns the keys that the importer's result shows, with their values.
func (a application) imported(release string) (map[string]string, error) {
	options := importer.Options{Kind: importer.Caller, Options: spring.Options{Profiles: a.profiles}}
	if a.profiles == nil {
		options.Profiles = []string{} // as --profile= does: without it, a lone profile's file stands for that profile
	}
	if release != "" {
		if err := options.Release.Set(release); err != nil {
			return nil, err
		}
	}
	var files []spring.File
	for _, f := range a.files {
		files = append(files, spring.File{Name: f.name, Content: strings.NewReader(f.text(a.keys))})
	}
	result, err := importer.Import(files, options)
	if err != nil {
		return nil, err
	}
	var config struct {
		Services map[string]struct{ Timeouts map[string]time.Duration }
	}
	err = yaml.Unmarshal(result.YAML, &config)
	values := map[string]string{}
	for name, service := range config.Services {
		values[name+".ribbon.ReadTimeout"] = fmt.Sprint(service.Timeouts["per-try"].Milliseconds())
	}
	return values, err
}

// ranking lists the documents that apply, the strongest first.
func ranking(values map[string]string) []string {
	wins := map[string]int{}
	for _, document := range values {
		wins[document]++
	}
	return slices.SortedFunc(maps.Keys(wins), func(a, b string) int { return wins[b] - wins[a] })
}
