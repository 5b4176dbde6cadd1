package policy

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Problem is a mistake in a file.
type Problem struct {
	// Path holds the keys that lead to the field, with list indexes as numbers from 0.
	Path    []string
	Message string
}

func (p Problem) String() string { return strings.Join(p.Path, ".") + ": " + p.Message }

// checker is a place in a file at which to report problems.
type checker struct {
	path     []string
	problems *[]Problem
}

func (c checker) at(key string) checker {
	return checker{path: append(slices.Clip(c.path), key), problems: c.problems}
}

func (c checker) index(i int) checker { return c.at(strconv.Itoa(i)) }

func (c checker) require(ok bool, format string, args ...any) {
	if !ok {
		*c.problems = append(*c.problems, Problem{Path: c.path, Message: fmt.Sprintf(format, args...)})
	}
}

// sorted keeps problems in the same order on every run.
func sorted[V any](values map[string]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			if !yield(key, values[key]) {
				return
			}
		}
	}
}
