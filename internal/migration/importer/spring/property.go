// Package spring reads Spring Boot configuration files as Spring does: flat keys, documents, profiles and placeholders.
// Its errors never repeat a value, which may be a password.
package spring

import (
	"strings"
	"unicode"
)

// Property is one key of one document. A list of plain values is one property, with commas between them.
type Property struct {
	// Key is spelled as in the file, with dots between the levels.
	Key string
	// Value may hold placeholders; see Environment.Resolve.
	Value string
	List  bool
	File  string
	Line  int
	// Document is the same for the properties of one document.
	Document int
}

// Path splits a key at its dots and brackets.
func Path(key string) []string {
	var path []string
	for key != "" {
		var part string
		if inner, bracketed := strings.CutPrefix(key, "["); bracketed {
			part, key, _ = strings.Cut(inner, "]")
		} else if end := strings.IndexAny(key, ".["); end >= 0 {
			part, key = key[:end], key[end:]
		} else {
			part, key = key, ""
		}
		path, key = append(path, part), strings.TrimPrefix(key, ".")
	}
	return path
}

// Relax gives all the spellings of a name that Spring's relaxed binding takes as one the same form.
func Relax(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// Split returns the items of a comma list.
func Split(list string) []string {
	var items []string
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// Printable cuts a key or a name short where it stops looking like one. A line that lacks
// a space after its colon puts its value, and perhaps a password, into the key.
func Printable(key string) string {
	end := strings.IndexFunc(key, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-[]#*/(),!&| ", r)
	})
	if end < 0 {
		return key
	}
	return key[:end] + "..."
}
