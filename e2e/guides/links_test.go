package guides

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

var (
	fenced      = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	inlineCode  = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors returns the ids that GitHub gives a page's headings.
func anchors(prose string) (ids []string) {
	for _, match := range heading.FindAllStringSubmatch(prose, -1) {
		ids = append(ids, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return ids
}

func TestEveryLinkResolvesAndEveryPageIsLinked(t *testing.T) {
	t.Parallel()
	root := os.DirFS(harness.Root(t))
	prose := map[string]string{}
	harness.Must(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name()[0] == '.' || entry.Name() == "node_modules"):
			return fs.SkipDir
		case path.Ext(name) == ".md":
			prose[name] = fenced.ReplaceAllString(harness.ReadFile(t, harness.Root(t, name)), "")
		}
		return nil
	}))

	inReadme := map[string]bool{}
	for page, text := range prose {
		for _, match := range link.FindAllStringSubmatch(inlineCode.ReplaceAllString(text, ""), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			file, anchor, _ := strings.Cut(match[1], "#")
			target := page
			if file != "" {
				target = path.Join(path.Dir(page), file)
			}
			if _, err := fs.Stat(root, target); err != nil {
				t.Errorf("%s links to %s: %v", page, match[1], err)
			} else if anchor != "" && !slices.Contains(anchors(prose[target]), anchor) {
				t.Errorf("%s links to %s, which is no heading", page, match[1])
			}
			inReadme[target] = inReadme[target] || page == "README.md"
		}
	}
	for page := range prose {
		if strings.HasPrefix(page, "docs/") && !inReadme[page] {
			t.Errorf("README.md does not link to %s", page)
		}
	}
}
