package spring

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

func FuzzAValueReadsAlikeFromPropertiesAndYAML(f *testing.F) {
	for _, value := range []string{"plain", " a = b\\\n#---\n", "é😀", "yes", "010", "a:\n- @b@ c\n"} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if !utf8.ValidString(value) {
			return
		}
		// This is how Java stores a property, with a continued line after each character.
		var escaped strings.Builder
		for _, r := range value {
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&escaped, `\u%04x`, unit)
			}
			escaped.WriteString("\\\r\n  ")
		}
		quoted, err := yaml.Marshal(&yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: value})
		if err != nil {
			t.Fatal(err)
		}
		for name, text := range map[string]string{"a.properties": "a.b=" + escaped.String(), "a.yml": "a:\n  b: " + string(quoted)} {
			if env, err := load(Options{}, name, text); err != nil {
				t.Fatalf("%s: %v", text, err)
			} else if len(env.Properties) != 1 || env.Properties[0].Key != "a.b" || env.Properties[0].Value != value {
				t.Fatalf("%s reads as %+v", text, env.Properties)
			}
		}
	})
}

func FuzzPlaceholdersAreFilledOrListed(f *testing.F) {
	for _, text := range []string{"${a}", "${${none:a}}-${none}", "${loop}", "${a:{}}${", "@a@", "plain"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		env, err := load(Options{}, "a.properties", "a=${b}${b}\nb=1\nloop=${loop}")
		if err != nil {
			t.Fatal(err)
		}
		value, err := env.Resolve(text)
		if plain := !strings.Contains(text, "${") && !strings.HasPrefix(text, "@"); plain && (err != nil || value.Text != text) {
			t.Fatalf("got %q, %v", value.Text, err)
		}
		// No key here has a value that is longer than a placeholder.
		if err == nil && (len(value.Text) > len(text) || strings.Count(value.Text, Hole) > strings.Count(text, Hole)+len(value.Missing)) {
			t.Fatalf("got %+v", value)
		}
	})
}

func FuzzAProfileExpressionCanBeNegatedAndCombined(f *testing.F) {
	for _, text := range []string{"prod", "prod & (eu | !us)", "a & b | c", "(a", "!!a", "a) | (b"} {
		f.Add(text)
	}
	active := func(profile string) bool { return len(profile)%2 == 0 }
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := parseExpression(text)
		if err != nil || len(text) > maxKeyLength/2 {
			return
		}
		holds := parsed.holds(active)
		for format, want := range map[string]bool{"!(%s)": !holds, "on & (%s)": holds, "(%s) & off": false, "off | (%s)": holds, "(%s) | on": true} {
			if larger, err := parseExpression(fmt.Sprintf(format, text)); err != nil || larger.holds(active) != want {
				t.Fatalf("%s is not %v: %v", fmt.Sprintf(format, text), want, err)
			}
		}
	})
}
