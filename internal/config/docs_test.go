package config

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

var update = flag.Bool("update", false, "rewrite the settings table and the schema in docs")

const docsDir = "../../docs"

func (s *site) readDoc(name string) string {
	text, err := os.ReadFile(filepath.Join(docsDir, name))
	s.must(err)
	return string(text)
}

func (s *site) expectDoc(name, want string) {
	if *update {
		s.must(os.WriteFile(filepath.Join(docsDir, name), []byte(want), 0o644))
	}
	if s.readDoc(name) != want {
		s.Errorf("docs/%s is out of date; run this test with -update", name)
	}
}

func TestTheDocsListEverySetting(t *testing.T) {
	const header = "| Setting | Default | Meaning |\n|---|---|---|\n"
	s, flags := newSite(t), pflag.NewFlagSet("", pflag.ContinueOnError)
	new(Sources).AddSettingFlags(flags)
	page, _, _ := strings.Cut(s.readDoc("configuration.md"), header)
	page += header
	for _, field := range settingFields {
		meaning := strings.ToUpper(field.Help()[:1]) + field.Help()[1:]
		if enum := field.Enum(); len(enum) > 0 {
			meaning += " (`" + strings.Join(enum, "`, `") + "`)"
		}
		page += fmt.Sprintf("| `%s` | %s | %s |\n", field.Key, flags.Lookup(field.Key).DefValue, meaning)
	}
	s.expectDoc("configuration.md", page)
}

func TestEveryExampleInTheDocsLoadsAndFitsTheSchema(t *testing.T) {
	s := newSite(t)
	text, err := json.MarshalIndent(Schema(), "", "  ")
	s.must(err)
	s.expectDoc("rollcall.schema.json", string(text)+"\n")
	var schema jsonschema.Schema
	s.must(json.Unmarshal(text, &schema))
	resolved, err := schema.Resolve(nil)
	s.must(err)
	if resolved.Validate(map[string]any{"services": map[string]any{"a": map[string]any{"balancing": "best"}}}) == nil {
		t.Error("the schema takes any balancer")
	}

	pages, err := filepath.Glob(docsDir + "/*.md")
	s.must(err)
	var loaded []string
	for _, page := range append(pages, docsDir+"/../README.md") {
		page = strings.TrimPrefix(page, docsDir+"/")
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(s.readDoc(page), -1) {
			// Other examples are Envoy's, Spring's or Prometheus'.
			if firstKey := regexp.MustCompile(`(?m)^([a-z-]+):`).FindStringSubmatch(block[1]); firstKey == nil || schema.Properties[firstKey[1]] == nil {
				continue
			}
			var example any
			s.must(yaml.Unmarshal([]byte(block[1]), &example))
			s.write("rollcall.yaml", block[1])
			if loadErr, schemaErr := s.load(), resolved.Validate(example); loadErr != nil || schemaErr != nil {
				t.Errorf("%s:\n%s\nload: %v\nschema: %v", page, block[1], loadErr, schemaErr)
			}
			if s.loader != nil {
				policy := s.loader.Current().inForce()
				saved, problems := decodePolicy(page, []byte(policyText(policy.file())))
				if problems != nil || !reflect.DeepEqual(entriesOf(saved.File.File), policy) {
					t.Errorf("%s:\n%s\nis saved as\n%s%v", page, block[1], policyText(policy.file()), problems)
				}
			}
			loaded = append(loaded, page)
		}
	}
	for _, page := range []string{"configuration.md", "routing.md", "security.md"} {
		if !slices.Contains(loaded, page) {
			t.Errorf("found no example in %s", page)
		}
	}
}
