package eureka

import (
	"net/url"
	"strings"

	"github.com/rollcall-mesh/rollcall/registry"
)

// path is what remains of a request's path. It stays escaped where that matters, so %2F separates nothing.
type path struct {
	rest    string
	escaped bool
}

// belowBase returns the part of a URL's path that follows the prefix and a base.
func belowBase(u *url.URL, prefix string) (path, bool) {
	p := path{rest: u.Path}
	if u.RawPath != "" {
		p = path{rest: u.RawPath, escaped: true}
	}
	for want := range strings.SplitSeq(prefix, "/") {
		if want != "" && p.next() != want {
			return p, false
		}
	}
	switch p.next() {
	case "eureka":
		if versioned := p; versioned.next() == "v2" {
			return versioned, true
		}
		return p, true
	case "v2":
		return p, true
	default:
		return p, false
	}
}

// next takes one segment, skipping doubled slashes. It is empty at the end.
func (p *path) next() (segment string) {
	segment, p.rest, _ = strings.Cut(strings.TrimLeft(p.rest, "/"), "/")
	return p.unescape(segment)
}

func (p path) done() bool { return strings.Trim(p.rest, "/") == "" }

// tail is everything that remains, for names that clients send with their slashes raw.
func (p path) tail() string { return p.unescape(strings.Trim(p.rest, "/")) }

// cutLast splits off the last segment, if there are two or more.
func (p path) cutLast() (before path, last string) {
	trimmed := strings.TrimRight(p.rest, "/")
	slash := strings.LastIndexByte(trimmed, '/')
	if before = (path{trimmed[:max(slash, 0)], p.escaped}); before.done() {
		return p, ""
	}
	return before, trimmed[slash+1:]
}

func (p path) unescape(text string) string {
	if p.escaped {
		text, _ = url.PathUnescape(text) // net/http has refused a path with a bad escape
	}
	return text
}

// key finds the instance that the remaining path names. Slashes around an id may be its own or a careless join,
// and Steeltoe writes a space as "+", so where there is doubt the reading that exists wins.
func (p path) key(app string, get func(registry.Key) *registry.Entry) registry.Key {
	key := registry.NewKey(app, p.tail())
	if !strings.HasPrefix(p.rest, "/") && !strings.HasSuffix(p.rest, "/") && !strings.Contains(p.rest, "+") && !strings.Contains(app, "+") {
		return key
	}
	spaced := path{plusAsSpace(p.rest), p.escaped}
	for _, candidate := range [...]registry.Key{{App: key.App, ID: p.unescape(p.rest)}, key, {App: plusAsSpace(key.App), ID: spaced.tail()}} {
		if get(candidate) != nil {
			return candidate
		}
	}
	return key
}

func plusAsSpace(text string) string { return strings.ReplaceAll(text, "+", " ") }

// queryValue returns a parameter's first value, still escaped. Unlike url.ParseQuery it allocates nothing.
func queryValue(query, name string) string {
	for pair := range strings.SplitSeq(query, "&") {
		if key, value, _ := strings.Cut(pair, "="); key == name {
			return value
		}
	}
	return ""
}
