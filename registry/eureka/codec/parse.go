package codec

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"mime"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// object is a JSON object, or an XML element in Eureka's JSON convention: attributes are "@name", text is "$".
type object = map[string]any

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

// parse reads a body of either format into the same tree.
func parse(body []byte, format Format, charset string) (any, error) {
	declared, err := decoderFor(charset)
	if err != nil {
		return nil, err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(declared), body)
	if err != nil {
		return nil, fmt.Errorf("the body is not in its declared charset: %w", err)
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, errors.New("the body is empty")
	}
	if format == JSON {
		return parseJSON(text)
	}
	return parseXML(text, charset != "" || !bytes.Equal(text, body))
}

// decoderFor leaves UTF-8 alone, so that a parser refuses bad bytes where a decoder would replace them.
func decoderFor(charset string) (*encoding.Decoder, error) {
	if charset == "" || strings.EqualFold(charset, "utf-8") {
		return encoding.Nop.NewDecoder(), nil
	}
	found, err := htmlindex.Get(charset)
	if err != nil {
		return nil, fmt.Errorf("%w charset %.80q", ErrUnsupported, charset)
	}
	return found.NewDecoder(), nil
}

func parseJSON(text []byte) (any, error) {
	if !utf8.Valid(text) {
		return nil, errors.New("the body is not UTF-8: name its charset in Content-Type")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var root any
	if err := decoder.Decode(&root); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			line := 1 + bytes.Count(text[:syntax.Offset], []byte("\n"))
			return nil, fmt.Errorf("the body is not valid JSON: line %d: %w", line, err)
		}
		return nil, fmt.Errorf("the body is not valid JSON: %w", err)
	}
	if len(bytes.TrimSpace(text[decoder.InputOffset():])) > 0 {
		return nil, errors.New("the body is not valid JSON: text follows the document")
	}
	if deeperThan(root, MaxDepth) {
		return nil, errTooDeep
	}
	return root, nil
}

func deeperThan(value any, levels int) bool {
	switch value := value.(type) {
	case object:
		for _, child := range value {
			if levels == 0 || deeperThan(child, levels-1) {
				return true
			}
		}
	case []any:
		for _, child := range value {
			if levels == 0 || deeperThan(child, levels-1) {
				return true
			}
		}
	}
	return false
}

// parseXML heeds the XML declaration's charset unless the text has been decoded already.
func parseXML(text []byte, decoded bool) (any, error) {
	decoder := xml.NewDecoder(bytes.NewReader(text))
	decoder.CharsetReader = func(charset string, input io.Reader) (io.Reader, error) {
		if decoded {
			return input, nil
		}
		declared, err := decoderFor(charset)
		if err != nil {
			return nil, err
		}
		return declared.Reader(input), nil
	}
	root, err := parseElement(decoder, nil, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot read the XML body: %w", err)
	}
	return root, nil
}

// parseElement reads up to the end of the current element, or of the document at depth 0.
func parseElement(decoder *xml.Decoder, attributes []xml.Attr, depth int) (any, error) {
	if depth > MaxDepth {
		return nil, errTooDeep
	}
	var element object
	set := func(name string, value any) {
		if element == nil {
			element = object{}
		}
		element[name] = value
	}
	for _, attribute := range attributes {
		if name := strings.ToLower(attribute.Name.Local); name == "enabled" {
			set("@"+name, attribute.Value)
		}
	}
	var text []byte
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return element, nil
		} else if err != nil {
			return nil, err
		}
		switch token := token.(type) {
		case xml.CharData:
			text = append(text, token...)
		case xml.StartElement:
			if depth == 0 && element != nil {
				return nil, errors.New("it has more than one root element")
			}
			child, err := parseElement(decoder, token.Attr, depth+1)
			if err != nil {
				return nil, err
			}
			set(unescapeXMLName(token.Name.Local), child)
		case xml.EndElement:
			if element == nil {
				return string(text), nil
			}
			if len(bytes.TrimSpace(text)) > 0 {
				element["$"] = string(text)
			}
			return element, nil
		}
	}
}
