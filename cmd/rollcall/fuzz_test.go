package main

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzNoTextSteersTheTerminal(f *testing.F) {
	for _, text := range []string{"Zoë", "a\nb\x1b[2J", "\u202e\u0085\x7f", "\x9b", "\U000e0001"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var out bytes.Buffer
		var again string
		if err := (screen{&out}).json(text); err != nil || json.Unmarshal(out.Bytes(), &again) != nil || utf8.ValidString(text) && again != text {
			t.Fatalf("%q reads back as %q: %v", &out, again, err)
		}
		for _, shown := range []string{printable(text), strings.TrimSuffix(out.String(), "\n")} {
			if !utf8.ValidString(shown) || strings.ContainsFunc(shown, func(r rune) bool { return !unicode.IsGraphic(r) }) {
				t.Fatalf("it is shown as %q", shown)
			}
		}
	})
}
