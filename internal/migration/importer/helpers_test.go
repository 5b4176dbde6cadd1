package importer

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/migration/importer/spring"
)

func importText(t testing.TB, name, text string, options Options) string {
	t.Helper()
	result, err := Import([]spring.File{{Name: name, Content: strings.NewReader(text)}}, options)
	if err != nil {
		t.Fatalf("%v, from:\n%s", err, text)
	}
	return string(result.YAML)
}

// check loads a result as `rollcall check` does.
func check(t *testing.T, dir, result string) *config.Config {
	t.Helper()
	sources := config.Sources{Path: filepath.Join(dir, "rollcall.yaml")}
	if err := os.WriteFile(sources.Path, []byte(result), 0o600); err != nil {
		t.Fatal(err)
	}
	loader, err := sources.Load()
	if err != nil {
		t.Fatalf("%v, in:\n%s", err, result)
	}
	return loader.Current()
}

// example is a properties file, in which lb. is short for spring.cloud.loadbalancer., and all that it must give.
type example struct {
	properties string
	settings   string
	// says is part of a comment.
	says    string
	options Options
}

func runExamples(t *testing.T, examples map[string]example) {
	for name, e := range examples {
		t.Run(name, func(t *testing.T) {
			text := strings.NewReplacer("lb.", "spring.cloud.loadbalancer.", "; ", "\n").Replace(e.properties)
			result := importText(t, "application.properties", text, e.options)
			check(t, t.TempDir(), result)
			var got, want map[string]any
			if err := yaml.Unmarshal([]byte("{"+e.settings+"}"), &want); err != nil {
				t.Fatal(err)
			}
			if err := yaml.Unmarshal([]byte(result), &got); err != nil || !reflect.DeepEqual(got, want) || !strings.Contains(result, e.says) {
				t.Errorf("want %s and %q; got %v:\n%s", e.settings, e.says, err, result)
			}
		})
	}
}
