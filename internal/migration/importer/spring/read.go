package spring

import (
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf16"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// The limits are over a hundred times the largest files in real use.
const (
	maxFileSize  = 8 << 20
	maxKeys      = 250_000
	maxKeyLength = 1024
	// maxExpansion bounds the bytes that YAML aliases, and again placeholders, may multiply the input into.
	maxExpansion = 64 << 20
)

// File is an application.yml, a .properties file or the like. Its name gives its format and its profile.
type File struct {
	Name    string
	Content io.Reader
}

type document struct {
	file       string
	properties []Property
	// lists holds the items of each list, by its key.
	lists map[string][]string
}

// reader gathers the documents of all files, under one set of limits.
type reader struct {
	documents  []*document
	keys, size int
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func (r *reader) read(file File) error {
	data, err := io.ReadAll(io.LimitReader(file.Content, maxFileSize+1))
	if len(data) > maxFileSize {
		err = fmt.Errorf("is over %d MiB", maxFileSize>>20)
	}
	if err == nil {
		data, err = (&encoding.Decoder{Transformer: unicode.BOMOverride(unicode.UTF8.NewDecoder())}).Bytes(data)
	}
	if err == nil {
		parse := r.readYAML
		if strings.EqualFold(filepath.Ext(file.Name), ".properties") {
			parse = r.readProperties
		}
		err = parse(file.Name, lineEnds.Replace(string(data)))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name, err)
	}
	return nil
}

func (r *reader) startDocument(file string) {
	r.documents = append(r.documents, &document{file: file, lists: map[string][]string{}})
}

// spend counts one key, or one level of keys, against the limits.
func (r *reader) spend(key, value string, line int) error {
	r.keys, r.size = r.keys+1, r.size+len(key)+len(value)
	switch {
	case len(key) > maxKeyLength:
		return fmt.Errorf("line %d: a key is over %d bytes long, counting the levels above it", line, maxKeyLength)
	case r.keys > maxKeys || r.size > maxExpansion:
		return fmt.Errorf("line %d: the input comes to over %d keys or %d MiB", line, maxKeys, maxExpansion>>20)
	}
	return nil
}

var listIndex = regexp.MustCompile(`\[\d+\]$`)

func (r *reader) add(key, value string, line int) {
	d := r.documents[len(r.documents)-1]
	property := Property{Key: key, Value: value, File: d.file, Line: line, Document: len(r.documents)}
	if strings.HasSuffix(key, "]") && listIndex.MatchString(key) {
		property.Key, property.List = key[:strings.LastIndexByte(key, '[')], true
		if d.lists[property.Key] = append(d.lists[property.Key], value); len(d.lists[property.Key]) > 1 {
			return
		}
	}
	d.properties = append(d.properties, property)
}

func (r *reader) finish() []*document {
	for _, d := range r.documents {
		for i, property := range d.properties {
			if property.List {
				d.properties[i].Value = strings.Join(d.lists[property.Key], ",")
			}
		}
	}
	return r.documents
}

// readProperties hands the library one entry at a time, since it knows nothing of documents and keeps no line numbers.
func (r *reader) readProperties(file, text string) error {
	r.startDocument(file)
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	var entry []byte
	number, start := 0, 0
	for line := range strings.SplitSeq(text+"\n", "\n") {
		number++
		content := strings.TrimLeft(line, " \t\f")
		if len(entry) == 0 {
			if mark := strings.TrimRight(line, " \t"); mark == "#---" || mark == "!---" {
				r.startDocument(file)
			}
			if start = number; content == "" || content[0] == '#' || content[0] == '!' {
				continue
			}
		}
		entry = append(entry, content...)
		if backslashes := len(content) - len(strings.TrimRight(content, `\`)); backslashes%2 == 1 {
			entry = entry[:len(entry)-1]
			continue
		}
		parsed, err := loader.LoadBytes(surrogatePair.ReplaceAllFunc(entry, joinSurrogates))
		if entry = entry[:0]; err != nil {
			return fmt.Errorf(`line %d: has no key, or a \u without four hex digits`, start)
		}
		for key, value := range parsed.Map() {
			if err := r.spend(key, value, start); err != nil {
				return err
			}
			r.add(key, value, start)
		}
	}
	return nil
}

// surrogatePair also matches an escaped backslash, so that what follows one is not taken for an escape.
var surrogatePair = regexp.MustCompile(`\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)

// joinSurrogates spells out a character that Java writes as two escapes, each of which the library would replace.
func joinSurrogates(match []byte) []byte {
	var high, low rune
	if _, err := fmt.Sscanf(string(match), `\u%4x\u%4x`, &high, &low); err != nil {
		return match
	}
	return []byte(string(utf16.DecodeRune(high, low)))
}
