package codec

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// asJacksonReads takes both a repeated name and half a surrogate pair.
var asJacksonReads = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

func (p *parser) parseJSON(text []byte) (tree, error) {
	if !utf8.Valid(text) {
		return nil, errors.New("the body is not UTF-8: name its charset in Content-Type")
	}
	p.input = *bytes.NewBuffer(text)
	p.json.Reset(&p.input, asJacksonReads)
	err := p.readValue(text, nil, 0)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		line := 1 + bytes.Count(text[:syntax.ByteOffset], []byte("\n"))
		return nil, fmt.Errorf("the body is not valid JSON: line %d: %w", line, syntax.Err)
	} else if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(text[p.json.InputOffset():])) > 0 {
		return nil, errors.New("the body is not valid JSON: text follows the document")
	}
	return p.nodes, nil
}

func (p *parser) readValue(text, name []byte, depth int) error {
	if err := p.checkSize(depth); err != nil {
		return err
	}
	var err error
	switch p.json.PeekKind() {
	case '{':
		return p.readMembers(text, p.add(kindObject, name, nil), '}', depth)
	case '[':
		return p.readMembers(text, p.add(kindArray, name, nil), ']', depth)
	case 'n':
		p.add(kindNull, name, nil)
		_, err = p.json.ReadToken()
	case '"':
		text, err = p.readScalar(text)
		p.add(kindString, name, text)
	default:
		text, err = p.readScalar(text)
		p.add(kindLiteral, name, text)
	}
	return err
}

func (p *parser) readMembers(text []byte, index int, end jsontext.Kind, depth int) error {
	_, err := p.json.ReadToken()
	for err == nil && p.json.PeekKind() != end {
		var name []byte
		if end == '}' {
			name, err = p.readScalar(text)
		}
		if err == nil {
			err = p.readValue(text, name, depth+1)
		}
	}
	if err == nil {
		_, err = p.json.ReadToken()
	}
	p.close(index)
	return err
}

// readScalar returns a literal, or a string without its quotes and escapes.
func (p *parser) readScalar(text []byte) ([]byte, error) {
	value, err := p.json.ReadValue()
	if err != nil {
		return nil, err
	}
	// The decoder's own slice lasts only until its next read.
	end := int(p.json.InputOffset())
	switch raw := text[end-len(value) : end]; {
	case raw[0] != '"':
		return raw, nil
	case bytes.IndexByte(raw, '\\') < 0:
		return raw[1 : len(raw)-1], nil
	default:
		unquoted, _ := jsontext.AppendUnquote(nil, raw) // it reports half a surrogate pair, having replaced it
		return unquoted, nil
	}
}
