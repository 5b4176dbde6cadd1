package config

import (
	"slices"
	"strings"
	"unicode"

	"github.com/rollcall-mesh/rollcall/internal/config/strict"
)

// keepMoving keeps in force each entry that has left its file while a refused file may hold it. Otherwise moving a
// service to another file, and making a typo there, would leave the service with no policy.
// So far c.Problems must name only files that were refused.
func (c *Config) keepMoving(before *Config) {
	c.moving = nil
	if c.Problems == nil {
		return
	}
	gone := before.inForce().without(entriesOf(c.files.policies()...))
	if len(gone) == 0 {
		return
	}
	var refused []refusedFile
	for _, problem := range c.Problems {
		if !slices.ContainsFunc(refused, func(f refusedFile) bool { return f.path == problem.File }) {
			refused = append(refused, readRefused(problem.File))
		}
	}
	fits := func(moving entries) bool {
		return conflicts(append(c.files.sorted(), File{File: moving.file()})...) == nil
	}
	allFit := fits(gone)
	for _, key := range gone.sortedKeys() {
		at := slices.IndexFunc(refused, func(f refusedFile) bool { return f.mayHold(key) })
		// A good file may have taken something else of the entry's, such as its port.
		if at < 0 || !allFit && !fits(entries{key: gone[key]}) {
			delete(gone, key)
			continue
		}
		c.Problems = append(c.Problems, strict.Problem{
			File: refused[at].path, Field: key.String(),
			Message: "may have moved to this file, so its last good policy stays in force until the file is fixed",
		})
	}
	if len(gone) > 0 {
		c.moving = gone
	}
}

// refusedFile is all that can be known of a file that may not even be YAML.
type refusedFile struct {
	path string
	// words is empty if the file is empty or cannot be read.
	words map[string]bool
}

func readRefused(path string) refusedFile {
	file := refusedFile{path, map[string]bool{}}
	text, _ := readLimited(path) // that problem has been reported
	for _, word := range words(string(text)) {
		file.words[word] = true
	}
	return file
}

// mayHold is always true for an entry with no name, such as the defaults, since the typo may be in its only key.
func (f refusedFile) mayHold(key entryKey) bool {
	return len(f.words) == 0 || !slices.ContainsFunc(words(key.name), func(word string) bool { return !f.words[word] })
}

func words(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' })
}
