package codec

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// fields reads typed values from an object, however the client spelled them. It keeps the first fault,
// so that a caller can read every field and check once.
type fields struct {
	values object
	path   string
	fault  *error
}

func (f fields) fail(err error) {
	if *f.fault == nil {
		*f.fault = err
	}
}

func (f fields) wrongType(name, want string) {
	got, _ := json.Marshal(f.get(name)) // it came from a parser
	f.fail(fmt.Errorf("%s%s must be %s, not %.80s", f.path, name, want, got))
}

// get finds a field in any letter case. Null counts as absent.
func (f fields) get(name string) any {
	if value := f.values[name]; value != nil {
		return value
	}
	var found any
	foundKey := ""
	for key, value := range f.values {
		if value != nil && key > foundKey && strings.EqualFold(key, name) {
			found, foundKey = value, key
		}
	}
	return found
}

func scalar(value any) (text string, ok bool) {
	switch value := value.(type) {
	case nil:
		return "", true
	case string:
		return value, true
	case json.Number:
		return string(value), true
	case bool:
		return strconv.FormatBool(value), true
	default:
		return "", false
	}
}

func (f fields) text(name string) string {
	text, ok := scalar(f.get(name))
	if !ok {
		f.wrongType(name, "text")
	}
	if len(text) > MaxFieldBytes {
		f.fail(tooLong(f.path+name, len(text), MaxFieldBytes))
	}
	return text
}

func (f fields) trimmed(name string) string { return strings.TrimSpace(f.text(name)) }

// integer reads a number that Java can hold in so many bits, since a larger one would fail every Java client's fetch.
func (f fields) integer(name string, bits int, absent int64) int64 {
	text := f.trimmed(name)
	if text == "" {
		return absent
	}
	number, err := strconv.ParseInt(text, 10, bits)
	if err == nil {
		return number
	}
	// Languages with one number type may write 8080.0 or 1.7e12.
	float, err := strconv.ParseFloat(text, 64)
	if err != nil || float != math.Trunc(float) || math.Abs(float) >= math.Ldexp(1, bits-1) {
		f.wrongType(name, fmt.Sprintf("a whole number of at most %d bits", bits))
	}
	return int64(float)
}

func (f fields) boolean(name string, absent bool) bool {
	text := f.trimmed(name)
	if text == "" {
		return absent
	}
	value, err := strconv.ParseBool(strings.ToLower(text))
	if err != nil {
		f.wrongType(name, "true or false")
	}
	return value
}

// child reads a nested object. An empty XML element is an absent one.
func (f fields) child(name string) fields {
	value := f.get(name)
	values, ok := value.(object)
	if text, isScalar := scalar(value); !ok && (!isScalar || strings.TrimSpace(text) != "") {
		f.wrongType(name, "an object")
	}
	return fields{values: values, path: f.path + name + ".", fault: f.fault}
}

// metadata reads a map whose values become text: null and nested ones, JSON text.
func (f fields) metadata() map[string]string {
	values := f.child("metadata").values
	metadata := make(map[string]string, len(values))
	for key, value := range values {
		if key == classKey {
			continue
		}
		text, ok := scalar(value)
		if !ok || value == nil {
			nested, _ := json.Marshal(value) // it came from a parser
			text = string(nested)
		}
		metadata[shared(key)] = text
	}
	if len(metadata) == 0 {
		return nil
	}
	f.fail(CheckMetadata(f.path+"metadata", metadata))
	return metadata
}
