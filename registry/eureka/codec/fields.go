package codec

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/rollcall-mesh/rollcall/registry"
)

// fields reads typed values from an object, however the client spelled them. It keeps the first fault,
// so that a caller can read every field and check once.
type fields struct {
	object tree
	path   string
	fault  *error
}

func (f fields) fail(err error) {
	if *f.fault == nil {
		*f.fault = err
	}
}

func (f fields) wrongType(name, want string) {
	f.fail(fmt.Errorf("%s%s must be %s, not %.80s", f.path, name, want, f.get(name).jsonText()))
}

// get finds a field in any letter case, but prefers the exact one. The last of several counts, and null is absent.
func (f fields) get(name string) tree {
	var exact, folded tree
	for member := range f.object.members() {
		switch key := member[0].name; {
		case len(key) != len(name):
		case string(key) == name:
			exact = member
		case !member.is(kindNull) && bytes.EqualFold(key, []byte(name)):
			folded = member
		}
	}
	if exact == nil || exact.is(kindNull) {
		return folded
	}
	return exact
}

func (f fields) text(name string) string {
	value := f.get(name)
	if value.blank() {
		return ""
	}
	text, ok := value.scalar()
	if !ok {
		f.wrongType(name, "text")
	}
	if len(text) > MaxFieldBytes {
		f.fail(tooLong(f.path+name, len(text), MaxFieldBytes))
	}
	return string(text)
}

func (f fields) trimmed(name string) string { return strings.TrimSpace(f.text(name)) }

// integer reads a number that Java can hold in so many bits, since a larger one would fail every Java client's fetch.
func (f fields) integer(name string, bits int, absent int64) int64 {
	number, exact := f.number(name, bits, absent)
	if !exact {
		f.wrongType(name, "a whole number")
	}
	return number
}

// number is integer for times, which clients calculate. It drops a fraction, as Eureka does.
func (f fields) number(name string, bits int, absent int64) (number int64, exact bool) {
	text := f.trimmed(name)
	if text == "" {
		return absent, true
	}
	number, err := strconv.ParseInt(text, 10, bits)
	if err == nil {
		return number, true
	}
	// Languages with one number type may write 8080.0 or 1.7e12.
	float, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(float) || math.Abs(float) >= math.Ldexp(1, bits-1) {
		f.wrongType(name, fmt.Sprintf("a whole number of at most %d bits", bits))
	}
	return int64(float), float == math.Trunc(float)
}

// boolean takes a blank value other than null as false, as Eureka does. Perl and PHP print false as "".
func (f fields) boolean(name string, absent bool) bool {
	if f.get(name) == nil {
		return absent
	}
	switch strings.ToLower(f.trimmed(name)) {
	case "true", "t", "yes", "on", "1", "1.0":
		return true
	case "false", "f", "no", "off", "0", "0.0", "":
		return false
	default:
		f.wrongType(name, "true or false")
		return false
	}
}

// child reads a nested object. An XML element that holds only white space is an absent one.
func (f fields) child(name string) fields {
	child := fields{path: f.path + name + ".", fault: f.fault}
	if value := f.get(name); value.is(kindObject) {
		child.object = value
	} else if text, isScalar := value.scalar(); !value.blank() && (!isScalar || len(bytes.TrimSpace(text)) > 0) {
		f.wrongType(name, "an object")
	}
	return child
}

// metadata reads a map whose values become text: null and nested ones, JSON text.
func (f fields) metadata() registry.Metadata {
	pairs := make([][2][]byte, 0, 16)
	for member := range f.child("metadata").object.members() {
		text, ok := member.scalar()
		if !ok || member.is(kindNull) {
			text = member.jsonText()
		}
		if name := member[0].name; string(name) != classKey {
			pairs = append(pairs, [2][]byte{name, text})
		}
	}
	if len(pairs) > MaxMetadataKeys { // refused before the work of sorting them
		f.fail(tooManyKeys(f.path+"metadata", len(pairs)))
		return registry.Metadata{}
	}
	metadata := registry.PackMetadata(pairs)
	f.fail(CheckMetadata(f.path+"metadata", metadata))
	return metadata
}
