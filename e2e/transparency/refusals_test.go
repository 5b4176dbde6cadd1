package transparency

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// refusal is a kind of exchange that Envoy answers by itself, named as in docs/http.md.
type refusal struct {
	name   string
	status int
	// cause matches the access log's detail.
	cause   string
	applies func(*comparison) bool
}

const badReply = `\{protocol_error\}`

var refusals = []refusal{
	{"Targets", http.StatusNotFound, "absolute_path_rejected", func(c *comparison) bool { return c.request.Target == "*" }},
	{"Targets", http.StatusBadRequest, "path_normalization_failed", func(c *comparison) bool { return strings.Contains(c.request.Target, "#") }},
	{"Targets", http.StatusBadRequest, "http1.codec_error", func(c *comparison) bool {
		return !c.http2 && strings.Contains(c.request.Target, "é")
	}},

	{"Large headers", http.StatusRequestHeaderFieldsTooLarge, "too_many_headers|too_large|codec_error:", func(c *comparison) bool {
		return c.tooLarge(c.request.Fields, c.http2) || c.path.kind == gateway && c.request.Fields.size() > 128<<10
	}},
	{"Large headers", http.StatusBadGateway, `\{(protocol_error|remote_reset)\}`, func(c *comparison) bool {
		return c.tooLarge(c.reply.Fields, c.http2 && c.path.kind != gateway)
	}},

	{"Transfer-Encoding", http.StatusNotImplemented, "http1.invalid_transfer_encoding", func(c *comparison) bool { return hasTwoCodings(c.request) }},
	{"Transfer-Encoding", http.StatusBadRequest, "http1.content_length_and_chunked_not_allowed", func(c *comparison) bool { return isIdentity(c.request) }},
	{"Transfer-Encoding", http.StatusBadGateway, badReply, func(c *comparison) bool { return hasTwoCodings(c.reply) || isIdentity(c.reply) }},

	{"Malformed headers", http.StatusBadRequest, "http1.(codec_error|invalid_characters)", func(c *comparison) bool { return isMalformed(c.request) }},
	{"Malformed headers", http.StatusBadGateway, badReply, func(c *comparison) bool { return isMalformed(c.reply) }},

	{"204 with a body", http.StatusBadGateway, badReply, func(c *comparison) bool {
		framing := c.reply.Fields.get("Content-Length") + c.reply.Fields.get("Transfer-Encoding")
		return c.reply.Status == http.StatusNoContent && framing != "" && framing != "0"
	}},

	{"No reply", http.StatusServiceUnavailable, `\{(connection_termination|remote_reset)\}`, func(c *comparison) bool { return c.ending == unanswered }},

	{"Upgrades", http.StatusBadRequest, "direct_response", func(c *comparison) bool {
		offer := strings.ToLower(c.request.Fields.get("Upgrade"))
		return c.path.mutual && c.request.Fields.lists("Connection", "upgrade") &&
			(offer == "h2" || (offer == "tcp" || offer == "spdy/3.1") && !c.path.holdsUpgrades)
	}},

	{"Gateway refusals", http.StatusBadRequest, "http1.content_length_and_chunked_not_allowed", func(c *comparison) bool {
		return c.path.kind == gateway && c.request.Fields.has("Transfer-Encoding") && c.request.Fields.has("Content-Length")
	}},
	{"Gateway refusals", http.StatusBadRequest, "path_normalization_failed", func(c *comparison) bool {
		return c.path.kind == gateway && regexp.MustCompile(`(?i)^[^?]*%(2f|5c|00)`).MatchString(c.request.Target)
	}},
	{"Gateway refusals", http.StatusBadRequest, "http1.codec_error", func(c *comparison) bool {
		return c.path.kind == gateway && !c.http2 && c.request.Method[0] == 'Z'
	}},
	{"Gateway refusals", http.StatusForbidden, "upgrade_failed", func(c *comparison) bool {
		sent := c.request.Fields
		return c.path.kind == gateway && sent.lists("Connection", "upgrade") && !sent.lists("Upgrade", "websocket") && !isIgnoredUpgrade(sent.get("Upgrade"))
	}},
}

func (c *comparison) tooLarge(fs fields, http2 bool) bool {
	// Only some versions of Envoy limit one HTTP/2 header, to 64 KiB after compression.
	oneTooLarge := http2 && c.proxied.Reply.Head.Status != c.reply.Status && slices.ContainsFunc(fs, func(f field) bool { return len(f.Value) > 100_000 })
	return len(fs) > 1000 || fs.size() > 1<<20 || oneTooLarge
}

func hasTwoCodings(m message) bool { return strings.Contains(m.Fields.get("Transfer-Encoding"), ",") }

func isIdentity(m message) bool { return m.Fields.lists("Transfer-Encoding", "identity") }

func isMalformed(m message) bool {
	return len(m.Fields.values("Content-Length")) > 1 || slices.ContainsFunc(m.Fields, func(f field) bool {
		return strings.ContainsFunc(f.Name, unicode.IsSpace) || strings.Contains(f.Value, "\x01")
	})
}

func (c *comparison) refusal() (refusal, bool) {
	for _, r := range refusals {
		if c.path.kind != tcp && r.applies(c) {
			return r, true
		}
	}
	return refusal{}, false
}

// check returns nil if Envoy refused the exchange, and passed a refused request to nobody.
func (r refusal) check(c comparison) error {
	arrivals, statuses := 0, []int{r.status}
	if r.status >= http.StatusBadGateway {
		arrivals = 1
	}
	if c.http2 && r.name == "Large headers" {
		statuses = append(statuses, map[int]int{0: 0, 1: http.StatusServiceUnavailable}[arrivals]) // a stream is reset
	}
	if got := c.proxied; len(got.Requests) != arrivals || !slices.Contains(statuses, got.Reply.Head.Status) {
		return fmt.Errorf("status %d after %d arrivals, want one of %d after %d", got.Reply.Head.Status, len(got.Requests), statuses, arrivals)
	}
	return nil
}

// isLogged returns nil if an access log names the refusal's cause in a line about the caller's connection.
func (r refusal) isLogged(log, caller string) error {
	var details []string
	for text := range strings.Lines(log) {
		var line struct{ Detail string }
		if strings.Contains(text, `"caller":"`+caller+`"`) && json.Unmarshal([]byte(text), &line) == nil {
			details = append(details, line.Detail)
		}
	}
	if !slices.ContainsFunc(details, regexp.MustCompile(r.cause).MatchString) {
		return fmt.Errorf("%s: the access log has %q for %s, want %q", r.name, details, caller, r.cause)
	}
	return nil
}
