package codec

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/transform"
)

// parseXML heeds the XML declaration's charset unless the text has been decoded already.
func (p *parser) parseXML(text []byte, decoded bool) (tree, error) {
	decoder := xml.NewDecoder(bytes.NewReader(text))
	decoder.CharsetReader = func(charset string, input io.Reader) (io.Reader, error) {
		if decoded {
			return input, nil
		}
		declared, err := decoderFor(charset)
		if err != nil {
			return nil, err
		}
		return transform.NewReader(input, declared), nil
	}
	if err := p.readElement(decoder, xml.StartElement{}, 0); err != nil {
		return nil, fmt.Errorf("cannot read the XML body: %w", err)
	}
	return p.nodes, nil
}

// readElement reads up to the end of an element, or of the document at depth 0.
func (p *parser) readElement(decoder *xml.Decoder, start xml.StartElement, depth int) error {
	if err := p.checkSize(depth); err != nil {
		return err
	}
	index := p.add(kindObject, []byte(unescapeXMLName(start.Name.Local)), nil)
	defer p.close(index)
	for _, attribute := range start.Attr {
		if strings.EqualFold(attribute.Name.Local, "enabled") {
			p.add(kindString, []byte("@enabled"), []byte(attribute.Value))
		}
	}
	var text []byte
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		hasMembers := len(p.nodes) > index+1
		switch token := token.(type) {
		case xml.CharData:
			text = append(text, token...)
		case xml.StartElement:
			if depth == 0 && hasMembers {
				return errors.New("it has more than one root element")
			}
			if err := p.readElement(decoder, token, depth+1); err != nil {
				return err
			}
		case xml.EndElement:
			if !hasMembers {
				p.nodes[index].kind, p.nodes[index].text = kindString, text
			} else if len(bytes.TrimSpace(text)) > 0 {
				p.add(kindString, []byte("$"), text)
			}
			return nil
		}
	}
}
