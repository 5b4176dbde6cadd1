package policy

import (
	"slices"
	"testing"
)

func TestPassthroughEntriesAreSpelledAsInAURL(t *testing.T) {
	file := File{Passthrough: &Passthrough{Only: []string{"API.example.com.", " *.Example.com", "0:0::1", "192.0.2.1", "localhost", "*"}}}
	if problems := file.Validate(); problems != nil {
		t.Fatal(problems)
	}
	p, _ := Combine(file)
	want := []string{"api.example.com", "*.example.com", "[::1]", "192.0.2.1", "localhost", "*"}
	if got := p.PassthroughHosts("any"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if _, problems := Combine(file, file); len(problems) != 1 {
		t.Errorf("two files with a passthrough gave %v", problems)
	}
}

func TestPassthroughEntriesThatCouldNeverMatchAreRefused(t *testing.T) {
	for _, entry := range []string{"", "https://example.com", "example.com:443", "192.0.2.0/24", "*example.com", "*.192.0.2.1", "vault", `a."]`} {
		passthrough := &Passthrough{Only: []string{entry}}
		file := File{Passthrough: passthrough, Sidecars: map[string]Sidecar{"group": {Passthrough: passthrough}}}
		if problems := file.Validate(); len(problems) != 2 {
			t.Errorf("%q gave %v, want a problem in each place", entry, problems)
		}
	}
}
