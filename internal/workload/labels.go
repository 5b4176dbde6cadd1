package workload

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Labels is an immutable set of named values, which JSON shows as an object. Equal sets are ==.
// It takes a third of a small map's memory, and gives the garbage collector one pointer to follow.
type Labels struct {
	// packed is a table of offsets, then the texts that they delimit: each name in order, followed by its value.
	packed string
}

const offsetSize = 4

// LabelsOf packs a map.
func LabelsOf(values map[string]string) Labels {
	pairs := make([][2][]byte, 0, len(values))
	for name, value := range values {
		pairs = append(pairs, [2][]byte{[]byte(name), []byte(value)})
	}
	return PackLabels(pairs)
}

// PackLabels copies pairs of a name and a value, and reorders them. The last value of a name counts.
func PackLabels(pairs [][2][]byte) Labels {
	if len(pairs) == 0 {
		return Labels{}
	}
	slices.Reverse(pairs)
	slices.SortStableFunc(pairs, func(a, b [2][]byte) int { return bytes.Compare(a[0], b[0]) })
	pairs = slices.CompactFunc(pairs, func(a, b [2][]byte) bool { return bytes.Equal(a[0], b[0]) })

	end := (2*len(pairs) + 1) * offsetSize
	packed := binary.LittleEndian.AppendUint32(make([]byte, 0, 512), uint32(end))
	for _, pair := range pairs {
		for _, text := range pair {
			end += len(text)
			packed = binary.LittleEndian.AppendUint32(packed, uint32(end))
		}
	}
	packed = slices.Grow(packed, end-len(packed))
	for _, pair := range pairs {
		packed = append(append(packed, pair[0]...), pair[1]...)
	}
	return Labels{string(packed)}
}

func (m Labels) offset(i int) int {
	return int(binary.LittleEndian.Uint32([]byte(m.packed[i*offsetSize : (i+1)*offsetSize])))
}

func (m Labels) text(i int) string { return m.packed[m.offset(i):m.offset(i+1)] }

// Len counts the names.
func (m Labels) Len() int {
	if m.packed == "" {
		return 0
	}
	return m.offset(0) / offsetSize / 2
}

// Size is the length of all names and values together.
func (m Labels) Size() int {
	if m.packed == "" {
		return 0
	}
	return len(m.packed) - m.offset(0)
}

// Get returns a value, which is empty if there is none.
func (m Labels) Get(name string) string {
	if i, found := sort.Find(m.Len(), func(i int) int { return strings.Compare(name, m.text(2*i)) }); found {
		return m.text(2*i + 1)
	}
	return ""
}

// All yields each name and its value, in order of name.
func (m Labels) All(yield func(name, value string) bool) {
	for i := 0; i < m.Len() && yield(m.text(2*i), m.text(2*i+1)); i++ {
	}
}

// With returns the labels with some values added or replaced.
func (m Labels) With(values map[string]string) Labels {
	all := maps.Collect(m.All)
	maps.Copy(all, values)
	return LabelsOf(all)
}

// Only returns the pairs that pass a test.
func (m Labels) Only(keep func(name, value string) bool) Labels {
	var kept [][2][]byte
	for name, value := range m.All {
		if keep(name, value) {
			kept = append(kept, [2][]byte{[]byte(name), []byte(value)})
		}
	}
	return PackLabels(kept)
}

// Equal is ==, for the packages that compare whole records.
func (m Labels) Equal(other Labels) bool { return m == other }

func (m Labels) String() string { return fmt.Sprint(maps.Collect(m.All)) }

// MarshalJSON replaces bytes that are not UTF-8, as it would in a map.
func (m Labels) MarshalJSON() ([]byte, error) {
	text := append(make([]byte, 0, len(m.packed)+2), '{')
	for name, value := range m.All {
		if len(text) > 1 {
			text = append(text, ',')
		}
		text, _ = jsontext.AppendQuote(text, name)
		text, _ = jsontext.AppendQuote(append(text, ':'), value)
	}
	return append(text, '}'), nil
}

// UnmarshalJSON reads an object of strings.
func (m *Labels) UnmarshalJSON(text []byte) error {
	return json.Unmarshal(text, m, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// UnmarshalJSONFrom makes no map, which would be a third of the work of reading a stored instance.
func (m *Labels) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	*m = Labels{}
	if start, err := decoder.ReadToken(); err != nil || start.Kind() == 'n' {
		return err
	} else if start.Kind() != '{' {
		return errors.New("metadata must be an object")
	}
	pairs, texts := make([][2][]byte, 0, 8), make([]byte, 0, 256)
	for decoder.PeekKind() != '}' {
		var pair [2][]byte
		for i := range pair {
			value, err := decoder.ReadValue()
			if err != nil {
				return err
			}
			start := len(texts)
			if value.Kind() == '"' {
				texts, _ = jsontext.AppendUnquote(texts, value) // it replaces bytes that are not UTF-8, if the decoder allows any
			} else if value.Kind() != 'n' {
				return errors.New("metadata must hold only strings")
			}
			pair[i] = texts[start:]
		}
		pairs = append(pairs, pair)
	}
	*m = PackLabels(pairs)
	_, err := decoder.ReadToken()
	return err
}
