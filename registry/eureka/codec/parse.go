package codec

import (
	"bytes"
	"errors"
	"fmt"
	"mime"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// parser reads a document of either format into the same tree, which lasts until the parser is released.
type parser struct {
	nodes tree
	text  []byte
	input bytes.Buffer
	json  jsontext.Decoder
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

func newParser() *parser { return parsers.Get().(*parser) }

func (p *parser) release() {
	// In a busy pool, the room that one huge document took would never be given back.
	if cap(p.nodes) <= 2*MaxMetadataKeys {
		p.nodes = p.nodes[:0]
		parsers.Put(p)
	}
}

// add appends a node, and returns its index. One that gets members must then be closed.
func (p *parser) add(k kind, name, text []byte) int {
	p.nodes = append(p.nodes, node{kind: k, size: 1, name: name, text: text})
	return len(p.nodes) - 1
}

func (p *parser) close(index int) { p.nodes[index].size = len(p.nodes) - index }

func parseContentType(contentType string) (format Format, charset string, err error) {
	switch mediaType, params, _ := mime.ParseMediaType(contentType); { // a broken parameter leaves the type usable
	case strings.HasSuffix(mediaType, "json"):
		return JSON, params["charset"], nil
	case strings.HasSuffix(mediaType, "xml"):
		return XML, params["charset"], nil
	default:
		return 0, "", fmt.Errorf("%w Content-Type %.80q: send application/json or application/xml", ErrUnsupported, contentType)
	}
}

func (p *parser) parse(body []byte, format Format, charset string) (tree, error) {
	declared, err := decoderFor(charset)
	if err != nil {
		return nil, err
	}
	if p.text, _, err = transform.Append(unicode.BOMOverride(declared), p.text[:0], body); err != nil {
		return nil, fmt.Errorf("the body is not in its declared charset: %w", err)
	}
	if len(bytes.TrimSpace(p.text)) == 0 {
		return nil, errors.New("the body is empty")
	}
	if format == JSON {
		return p.parseJSON(p.text)
	}
	return p.parseXML(p.text, charset != "" || !bytes.Equal(p.text, body))
}

// decoderFor leaves UTF-8 alone, so that a parser refuses bad bytes where a decoder would replace them.
func decoderFor(charset string) (transform.Transformer, error) {
	if charset == "" || strings.EqualFold(charset, "utf-8") {
		return transform.Nop, nil
	}
	found, err := htmlindex.Get(charset)
	if err != nil {
		return nil, fmt.Errorf("%w charset %.80q", ErrUnsupported, charset)
	}
	return found.NewDecoder(), nil
}
