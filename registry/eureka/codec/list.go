package codec

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// List is a full fetch or a delta that was read.
type List struct {
	Header
	Instances []Decoded
	// Rejected has an error for each instance that could not be read. One such instance does not hide the others.
	Rejected []error
}

// oneOrMany reads an array, or the lone object that old Eureka servers write in place of an array of one.
type oneOrMany[T any] []T

func (m *oneOrMany[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() == '{' {
		*m = make([]T, 1)
		return json.UnmarshalDecode(decoder, &(*m)[0])
	}
	return json.UnmarshalDecode(decoder, (*[]T)(m))
}

// CountItems counts the items of all arrays in JSON, and the names and values of all objects. An item can take a
// hundred times its length once decoded, so text from outside is counted first.
func CountItems(text []byte, maxItems int) (items, members int, err error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text), asJacksonReads)
	for items <= maxItems {
		parent, _ := decoder.StackIndex(decoder.StackDepth())
		token, end := decoder.ReadToken()
		switch {
		case end != nil:
			return items, members, nil //nolint:nilerr // a fault in the text is for its decoder to report
		case parent != '[':
			members++
		case token.Kind() != ']':
			items++
		}
	}
	return items, members, fmt.Errorf("%w: the limit is %d items", ErrTooLarge, maxItems)
}

// DecodeList reads a JSON list of applications.
func DecodeList(text []byte) (List, error) {
	var document struct {
		Applications *struct {
			Version jsontext.Value `json:"versions__delta"`
			Hash    string         `json:"apps__hashcode"`
			Apps    oneOrMany[struct {
				Name      string                    `json:"name"`
				Instances oneOrMany[jsontext.Value] `json:"instance"`
			}] `json:"application"`
		} `json:"applications"`
	}
	if err := json.Unmarshal(text, &document, asJacksonReads, json.MatchCaseInsensitiveNames(true)); err != nil {
		return List{}, fmt.Errorf("not a JSON list of applications: %w", err)
	}
	root := document.Applications
	if root == nil {
		return List{}, errors.New(`not a list of applications: it has no "applications" at its root`)
	}
	list := List{Header: Header{Hash: root.Hash}}
	list.Version, _ = strconv.ParseInt(strings.Trim(string(root.Version), `"`), 10, 64) // it is optional
	for _, app := range root.Apps {
		for i, raw := range app.Instances {
			if decoded, err := DecodeBareInstance(raw); err != nil {
				list.Rejected = append(list.Rejected, fmt.Errorf("instance %d of %.80q: %w", i+1, app.Name, err))
			} else {
				list.Instances = append(list.Instances, decoded)
			}
		}
	}
	return list, nil
}
