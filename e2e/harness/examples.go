package harness

import "strings"

// DocExample returns the first code block of a language, in a page of docs, that
// contains text. Tests run it, so that what users copy works.
func DocExample(t T, page, language, text string) string {
	t.Helper()
	for _, rest := range strings.Split(ReadFile(t, Root(t, "docs", page)), "```"+language+"\n")[1:] {
		if code, _, _ := strings.Cut(rest, "```"); strings.Contains(code, text) {
			return code
		}
	}
	t.Fatalf("docs/%s has no %s example with %q", page, language, text)
	return ""
}
