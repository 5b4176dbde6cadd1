package codec

import (
	"encoding/json"
	"iter"
)

type kind uint8

const (
	kindNull kind = iota
	kindString
	kindLiteral // a number, true or false
	kindObject
	kindArray
)

// node is a JSON value, or an XML element in Eureka's JSON convention: attributes are "@name", text is "$".
// Its name and text are borrowed from the parser, so what is kept must be copied.
type node struct {
	kind kind
	// size counts the node and everything inside it.
	size       int
	name, text []byte
}

// tree is a node followed by everything inside it, so a document needs no allocation. An absent value is nil.
type tree []node

func (t tree) is(k kind) bool { return len(t) > 0 && t[0].kind == k }

func (t tree) members() iter.Seq[tree] {
	return func(yield func(tree) bool) {
		for i := 1; i < len(t) && yield(t[i:i+t[i].size]); i += t[i].size {
		}
	}
}

// blank reports whether a value is one of those that encoders write for "not set". PHP writes an empty map as []
// and an unset variable as false, and Lua writes any empty table as {}.
func (t tree) blank() bool {
	switch {
	case len(t) != 1:
		return t == nil
	case t.is(kindLiteral):
		return string(t[0].text) == "false"
	default:
		return len(t[0].text) == 0
	}
}

// scalar is empty for an absent value or null.
func (t tree) scalar() (text []byte, ok bool) {
	if t == nil {
		return nil, true
	}
	return t[0].text, !t.is(kindObject) && !t.is(kindArray)
}

func (t tree) jsonText() []byte {
	text, _ := json.Marshal(t.boxed()) // it came from a parser
	return text
}

func (t tree) boxed() any {
	switch {
	case t.is(kindString):
		return string(t[0].text)
	case t.is(kindLiteral):
		return json.RawMessage(t[0].text)
	case t.is(kindObject):
		object := map[string]any{}
		for member := range t.members() {
			object[string(member[0].name)] = member.boxed()
		}
		return object
	case t.is(kindArray):
		array := []any{}
		for member := range t.members() {
			array = append(array, member.boxed())
		}
		return array
	default:
		return nil
	}
}
