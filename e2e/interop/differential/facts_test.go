//go:build interop

package differential

import (
	"compress/gzip"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// facts is a reply taken apart: its status, the headers that matter, and each value of its body by path.
// JSON values keep their type. Apps and instances are found by name, so their order is no fact.
type facts map[string]string

func factsOf(t *testing.T, reply harness.Reply) facts {
	t.Helper()
	harness.Must(t, reply.Err)
	f := facts{"status": strconv.Itoa(reply.Status), "encoding": reply.Header.Get("Content-Encoding")}
	body := reply.Body
	if f["encoding"] == "gzip" {
		reader, err := gzip.NewReader(strings.NewReader(body))
		harness.Must(t, err)
		reader.Multistream(false)
		text, err := io.ReadAll(reader)
		harness.Must(t, err)
		body = string(text)
	}
	if body == "" {
		return f
	}
	if reply.OK() != nil {
		f["error"] = strings.TrimSpace(body)
		return f
	}
	f["type"], _, _ = strings.Cut(reply.Header.Get("Content-Type"), ";")
	var root node
	switch f["type"] {
	case asJSON:
		decoder := json.NewDecoder(strings.NewReader(body))
		decoder.UseNumber()
		root = readJSON(t, decoder, "")
	case asXML:
		root.Children = make([]node, 1)
		if xml.Unmarshal([]byte(body), &root.Children[0]) != nil {
			f["readable"] = "no"
			return f
		}
	}
	for _, child := range root.Children {
		f.add("", child)
	}
	return f
}

// node is an XML element, or a JSON value in the same shape.
type node struct {
	XMLName    xml.Name
	Attributes []xml.Attr `xml:",any,attr"`
	Text       string     `xml:",chardata"`
	Children   []node     `xml:",any"`
}

func readJSON(t *testing.T, decoder *json.Decoder, name string) node {
	next := func() json.Token {
		token, err := decoder.Token()
		harness.Must(t, err)
		return token
	}
	n := node{XMLName: xml.Name{Local: name}}
	switch token := next().(type) {
	case json.Delim:
		n.Text = token.String()
		for decoder.More() {
			if token == '{' {
				name = next().(string)
			}
			n.Children = append(n.Children, readJSON(t, decoder, name))
		}
		next()
	case string:
		n.Text = `"` + token + `"`
	default:
		n.Text = fmt.Sprint(token)
	}
	return n
}

func (n node) child(name string) string {
	for _, child := range n.Children {
		if child.XMLName.Local == name {
			return strings.Trim(child.Text, `"`)
		}
	}
	return ""
}

func (f facts) add(parent string, n node) {
	name := n.XMLName.Local
	path := parent + "/" + name
	if id := n.child("instanceId"); name == "instance" && parent != "" && id != "" {
		path += "[" + id + "]"
	} else if app := n.child("name"); name == "application" && parent != "" && app != "" {
		path += "[" + app + "]"
	}
	if _, repeated := f[path]; repeated {
		path += " again"
	}
	var order []string
	for _, child := range n.Children {
		f.add(path, child)
		order = append(order, child.XMLName.Local)
	}
	for _, attribute := range n.Attributes {
		f[path+"/@"+attribute.Name.Local] = attribute.Value
	}
	switch {
	case name == "dataCenterInfo" || n.child("ipAddr") != "":
		// Some of Java's parsers depend on the order of these fields.
		f[path] = strings.Join(order, " ")
	case len(n.Children) > 0:
		f[path] = "=" + strings.TrimSpace(n.Text)
	case strings.HasSuffix(name, "Timestamp"):
		f[path] = digits.ReplaceAllStringFunc(n.Text, roughTime)
	default:
		f[path] = "=" + n.Text
	}
}

var digits = regexp.MustCompile(`\d+`)

// roughTime hides the few milliseconds by which the servers' readings of the clock differ.
func roughTime(text string) string {
	millis, _ := strconv.ParseInt(text, 10, 64)
	switch ahead := time.Until(time.UnixMilli(millis)); {
	case math.Abs(ahead.Hours()) > 24:
		return text
	case ahead > 0:
		return "future"
	default:
		return "recent"
	}
}
