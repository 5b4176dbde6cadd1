package strict

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Problem is one mistake in a file.
type Problem struct {
	File string `json:"file"`
	// Line is 0, and Field empty, where they do not apply.
	Line    int    `json:"line,omitempty"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

func (p Problem) Error() string {
	where := p.File
	if p.Line > 0 {
		where = fmt.Sprintf("%s:%d", where, p.Line)
	}
	if p.Field != "" {
		where += ": " + p.Field
	}
	return where + ": " + p.Message
}

// Document remembers where each field of a decoded file stood, so that later checks can point at it.
type Document struct {
	file  string
	lines map[string]int
	// Empty is set for a file with nothing but comments and white space.
	Empty bool
}

const pathSeparator = "\x00"

// Problem places a message at a field or, if the file leaves that out, at the nearest one around it.
// List items are named by their index from 0.
func (d *Document) Problem(message string, path ...string) Problem {
	problem := Problem{File: d.file, Field: strings.Join(path, "."), Message: message}
	for ; len(path) > 0 && problem.Line == 0; path = path[:len(path)-1] {
		problem.Line = d.lines[strings.Join(path, pathSeparator)]
	}
	return problem
}

// Decode fills the struct that into points at, and leaves alone the fields that the file does not set.
func Decode(file string, data []byte, into any) (*Document, []Problem) {
	document := &Document{file: file, lines: map[string]int{}, Empty: true}
	d := decoder{Document: document, budget: maxExpansion*len(data) + minBudget}
	for parser := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var root yaml.Node
		if err := parser.Decode(&root); errors.Is(err, io.EOF) {
			return document, d.problems
		} else if err != nil {
			return document, []Problem{syntaxProblem(file, err)}
		}
		switch content := root.Content[0]; {
		case isNull(content):
		case !document.Empty:
			d.report(content, nil, "a second YAML document starts here; put everything in one")
		default:
			document.Empty = false
			d.decode(content, reflect.ValueOf(into).Elem(), nil, nil)
		}
	}
}

func syntaxProblem(file string, err error) Problem {
	problem := Problem{File: file, Message: strings.TrimPrefix(err.Error(), "yaml: ")}
	if _, err := fmt.Sscanf(problem.Message, "line %d:", &problem.Line); err == nil {
		_, problem.Message, _ = strings.Cut(problem.Message, ": ")
	}
	if strings.Contains(problem.Message, "cannot start any token") {
		problem.Message += "; indent with spaces, not tabs, and quote a value that starts with @, % or `"
	}
	problem.Message = "not valid YAML: " + problem.Message
	return problem
}
