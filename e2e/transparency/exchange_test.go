package transparency

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// field is a header or a trailer, as spelled on the wire.
type field struct{ Name, Value string }

type fields []field

func (fs fields) values(name string) (values []string) {
	for _, f := range fs {
		if strings.EqualFold(f.Name, name) {
			values = append(values, f.Value)
		}
	}
	return values
}

func (fs fields) get(name string) string { return strings.Join(fs.values(name), ",") }

func (fs fields) has(name string) bool { return fs.values(name) != nil }

// lists reports whether a comma-separated header holds the token.
func (fs fields) lists(name, token string) bool {
	return slices.ContainsFunc(strings.Split(fs.get(name), ","), func(item string) bool {
		return strings.EqualFold(strings.TrimSpace(item), token)
	})
}

func (fs *fields) add(name, value string) { *fs = append(*fs, field{name, value}) }

func (fs *fields) remove(names ...string) {
	*fs = slices.DeleteFunc(slices.Clone(*fs), func(f field) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(f.Name, name) })
	})
}

func (fs fields) size() (size int) {
	for _, f := range fs {
		size += len(f.Name) + len(f.Value)
	}
	return size
}

// head starts a request, which has a Method, or a reply.
type head struct {
	Method, Target string
	Status         int
	Reason         string
	Version        string
	Fields         fields
}

// message is what one side sends. Its Fields say how the body is framed.
type message struct {
	head
	chunks   [][]byte
	trailers fields

	// The rest is HTTP/1.1 syntax.
	lineEnd, afterColon, chunkExtension string
	// writeSize splits the head into writes of this many bytes.
	writeSize int
}

func (m message) bodySize() (size int) {
	for _, chunk := range m.chunks {
		size += len(chunk)
	}
	return size
}

// ending is when and how a backend replies.
type ending int

const (
	whole ending = iota
	// streamed holds the body back until the caller has the head.
	streamed
	// early replies without reading the body, and then discards it.
	early
	// truncated dies halfway through the body.
	truncated
	// unanswered dies with no reply.
	unanswered
)

// exchange is the script for a caller and a backend.
type exchange struct {
	name           string
	http2          bool
	request, reply message
	interim        []head
	ending         ending
	// switches makes the backend accept an upgrade, if it is offered one.
	switches bool
	// pipelined sends the connection's next request without waiting for this one's reply.
	pipelined bool
}

// received is a message as it arrived.
type received struct {
	Head     head
	Body     string
	Trailers fields
	// Broken says that the message did not arrive whole.
	Broken bool
}

// observation is all that the two ends can tell about an exchange.
type observation struct {
	// Requests has one element, unless the request was refused or repeated.
	Requests []received
	Interim  []head
	Reply    received
	// Echo is what came back over an upgraded connection.
	Echo string
	// NextRequestFailed says that the connection seemed fit for another request, and was not.
	NextRequestFailed bool
	// caller is the address that the connection came from.
	caller string
}

// digest keeps short text as it is, so that a failure stays readable.
func digest(text string) string {
	if len(text) <= 200 {
		return text
	}
	return fmt.Sprintf("%d bytes with hash %.6x", len(text), sha256.Sum256([]byte(text)))
}
