package spring

import (
	"errors"
	"regexp"
	"strings"
)

// Hole stands in a Value's text for a placeholder that has no value.
const Hole = "\x00"

const maxPlaceholderDepth = 32

// Value is a property's value with its placeholders filled in.
type Value struct {
	Text string
	// Missing names the placeholders that have no value, and Defaulted those that took their defaults.
	Missing, Defaulted []string
}

// Placeholders writes names as the files do.
func Placeholders(names []string) string { return "${" + strings.Join(names, "}, ${") + "}" }

var buildToken = regexp.MustCompile(`^@[\w.-]+@$`)

// Resolve fills in ${name} and ${name:default}, from variables and other keys.
func (e *Environment) Resolve(text string) (Value, error) {
	var value Value
	var err error
	value.Text, err = e.expand(text, &value, 0)
	return value, err
}

func (e *Environment) expand(text string, value *Value, depth int) (string, error) {
	const costOfACall = 16
	if e.expanded += len(text) + costOfACall; e.expanded > maxExpansion {
		return "", errors.New("the placeholders expand past any real size")
	}
	if depth > maxPlaceholderDepth {
		return "", errors.New("its placeholders refer to each other in a circle")
	}
	if strings.HasPrefix(text, "@") && buildToken.MatchString(text) {
		if given, ok := e.lookup(strings.Trim(text, "@")); ok && given != text {
			return e.expand(given, value, depth+1)
		}
		return "", errors.New("it is a @token@ that the build fills in; give it with --set token=value")
	}
	var result strings.Builder
	for {
		before, after, found := strings.Cut(text, "${")
		end := indexOutsideBraces(after, '}')
		if !found || end < 0 {
			return result.String() + text, nil
		}
		filled, err := e.fill(after[:end], value, depth+1)
		if err != nil {
			return "", err
		}
		result.WriteString(before + filled)
		text = after[end+1:]
	}
}

// fill returns the value of what stands between ${ and }.
func (e *Environment) fill(placeholder string, value *Value, depth int) (string, error) {
	name, fallback := placeholder, ""
	colon := indexOutsideBraces(placeholder, ':')
	if colon >= 0 {
		name, fallback = placeholder[:colon], placeholder[colon+1:]
	}
	name, err := e.expand(name, value, depth)
	if err != nil {
		return "", err
	}
	if given, ok := e.lookup(name); ok {
		return e.expand(given, value, depth)
	}
	// Spring always has a value for these, so it never takes their defaults.
	knownAtRunTime := strings.HasPrefix(name, "random.") || strings.HasPrefix(name, "spring.cloud.client.")
	if colon < 0 || knownAtRunTime {
		value.Missing = append(value.Missing, Printable(name))
		return Hole, nil
	}
	value.Defaulted = append(value.Defaulted, Printable(name))
	return e.expand(fallback, value, depth)
}

func indexOutsideBraces(text string, wanted byte) int {
	depth := 0
	for i := range len(text) {
		switch c := text[i]; {
		case c == wanted && depth == 0:
			return i
		case c == '{':
			depth++
		case c == '}':
			depth--
		}
	}
	return -1
}

var variableSpelling = strings.NewReplacer(".", "_", "-", "_")

func (e *Environment) lookup(name string) (string, bool) {
	for _, variable := range []string{name, strings.ToUpper(variableSpelling.Replace(name))} {
		if value, ok := e.variables[variable]; ok {
			return value, true
		}
	}
	// Spring matches other spellings only for a name in lower case, so ${PORT} is not the key port.
	if name == strings.ToLower(name) {
		value, ok := e.relaxed[Relax(name)]
		return value, ok
	}
	value, ok := e.exact[name]
	return value, ok
}
