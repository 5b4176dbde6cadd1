package transparency

import (
	"net/http"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// change is a difference in an exchange that gets through, named as in docs/http.md.
// undo edits away that difference and no other.
type change struct {
	name string
	undo func(*comparison)
}

func (c *comparison) requests() (direct, proxied *received) {
	return &c.direct.Requests[0], &c.proxied.Requests[0]
}

// eachHead visits every head of both observations.
func (c *comparison) eachHead(visit func(*head)) {
	c.direct.eachHead(visit)
	c.proxied.eachHead(visit)
}

var changes = []change{
	{"Refused WebSocket", undoRefusedWebSocket},
	{"Host", undoHost},
	{"Added headers", undoAddedHeaders},
	{"Caller's identity", undoIdentity},
	{"Gateway headers", undoGatewayHeaders},
	{"Gateway paths", undoGatewayPaths},
	{"Gateway protocol", undoGatewayProtocol},
	{"Interim replies", func(c *comparison) { c.direct.Interim = c.direct.Interim[:min(1, len(c.direct.Interim))] }},
	{"Connections", undoConnections},
	{"Spelling", undoSpelling},
}

func undoRefusedWebSocket(c *comparison) {
	if reply := c.proxied.Reply; c.request.Fields.lists("Upgrade", "websocket") && !c.switches && reply.Head.Status == c.reply.Status && reply.Body == "" {
		c.direct.Reply, c.proxied.Reply = received{}, received{}
	}
}

func undoHost(c *comparison) {
	_, proxied := c.requests()
	for i, f := range proxied.Head.Fields {
		if c.path.kind != view && strings.EqualFold(f.Name, "Host") && f.Value == c.path.host {
			proxied.Head.Fields[i].Value = c.backend
		}
	}
}

func undoAddedHeaders(c *comparison) {
	direct, proxied := c.requests()
	direct.Head.Fields.remove("X-Envoy-Retry-On")
	proxied.Head.Fields.remove("X-Rollcall-Hops")
	if c.path.log != "" && strings.Trim(direct.Head.Fields.get("X-Request-Id"), ",") == "" {
		direct.Head.Fields.remove("X-Request-Id")
		proxied.Head.Fields.remove("X-Request-Id")
	}
	if !c.direct.Reply.Head.Fields.has("Date") {
		c.proxied.Reply.Head.Fields.remove("Date")
	}
}

func undoIdentity(c *comparison) {
	const header = "X-Forwarded-Client-Cert"
	if direct, proxied := c.requests(); c.path.mutual {
		direct.Head.Fields.remove(header)
		if given := proxied.Head.Fields.values(header); len(given) == 1 && strings.HasSuffix(given[0], ";URI="+harness.AppID("checkout")) {
			proxied.Head.Fields.remove(header)
		} else {
			direct.Head.Fields.add(header, "checkout's identity")
		}
	}
}

func undoGatewayHeaders(c *comparison) {
	if c.path.kind != gateway {
		return
	}
	direct, proxied := c.requests()
	got := &proxied.Head.Fields
	replaced := []string{"X-Forwarded-For", "X-Forwarded-Proto", "X-Forwarded-Host", "X-Forwarded-Port", "X-Request-Id", "X-Envoy-External-Address"}
	direct.Head.Fields.remove(append(replaced, "Forwarded", "X-Forwarded-Prefix", "X-Forwarded-Client-Cert")...)
	if got.get("X-Forwarded-Proto") == "http" && got.get("X-Forwarded-Host") == gatewayHost && got.get("X-Forwarded-Port") == gatewayPort {
		got.remove(replaced...)
	}
	if !got.has("Referer") && direct.Head.Fields.get("Referer") != validReferer {
		direct.Head.Fields.remove("Referer")
	}
}

var normalized = strings.NewReplacer("a//b", "a/b", "a/../b", "b", "a/./b", "a/b", `a\b`, "a/b", "%41%7e", "A~", "{a}|^[b]", "%7Ba%7D%7C%5E[b]", "é", "%C3%A9")

func undoGatewayPaths(c *comparison) {
	if direct, _ := c.requests(); c.path.kind == gateway && !strings.Contains(direct.Head.Target, "?") {
		direct.Head.Target = normalized.Replace(direct.Head.Target)
	}
}

func undoGatewayProtocol(c *comparison) {
	if c.path.kind != gateway {
		return
	}
	direct, _ := c.requests()
	direct.Trailers, c.direct.Reply.Trailers = nil, nil
	if c.http2 {
		direct.Head.Version = version11
		direct.Head.Fields.remove(":scheme")
	}
}

func isIgnoredUpgrade(protocol string) bool {
	return protocol == "h2c" || strings.HasPrefix(protocol, "TLS/")
}

func undoConnections(c *comparison) {
	direct, proxied := c.requests()
	direct.Head.Fields.remove("Hop") // the request's Connection names it
	if sent := c.request.Fields; !sent.lists("Connection", "upgrade") || isIgnoredUpgrade(sent.get("Upgrade")) {
		direct.Head.Fields.remove("Upgrade")
		c.direct.Reply.Head.Fields.remove("Upgrade")
	}
	if !direct.Head.Fields.has("Content-Length") && proxied.Head.Fields.get("Content-Length") == "0" {
		proxied.Head.Fields.remove("Content-Length")
	}
	c.direct.eachHead(func(h *head) {
		if h.Fields.has("Transfer-Encoding") || h.Status == http.StatusNoContent {
			h.Fields.remove("Content-Length")
		}
	})
	c.eachHead(func(h *head) {
		h.Fields.remove("Connection", "Keep-Alive", "Proxy-Connection", "Transfer-Encoding")
		if h.Version == version10 {
			h.Version = version11
		}
	})
}

func undoSpelling(c *comparison) {
	direct, _ := c.requests()
	direct.Head.Target = strings.TrimPrefix(direct.Head.Target, "http://"+c.backend)
	if c.direct.Reply.Head.Reason == "" || c.request.Version == version10 {
		c.direct.Reply.Head.Reason = c.proxied.Reply.Head.Reason
	}
	for _, m := range []*received{direct, &c.direct.Reply} {
		m.Trailers = slices.Clone(m.Trailers)
		for i := range m.Trailers {
			m.Trailers[i].Name = strings.ToLower(m.Trailers[i].Name)
		}
	}
	c.eachHead(func(h *head) {
		h.Fields = joined(h.Fields)
		for i, f := range h.Fields {
			if strings.EqualFold(f.Name, "Cookie") {
				h.Fields[i].Value = strings.Join(strings.FieldsFunc(f.Value, func(r rune) bool { return r == ';' || r == ' ' }), "; ")
			}
		}
		for _, name := range []string{"Cookie", "Referer", "X-Forwarded-Proto"} {
			if h.Fields.get(name) == "" {
				h.Fields.remove(name)
			}
		}
	})
}

// joined sorts headers by name, and makes one of those with the same name. Set-Cookie cannot be joined.
func joined(fs fields) (all fields) {
	slices.SortStableFunc(fs, func(a, b field) int { return strings.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)) })
	for _, f := range fs {
		last := len(all) - 1
		switch name := strings.ToLower(f.Name); {
		case last < 0 || strings.ToLower(all[last].Name) != name:
			all = append(all, f)
		case name == "set-cookie":
			all.add(all[last].Name, f.Value)
		case name == "cookie":
			all[last].Value += "; " + f.Value
		case all[last].Value == "" || f.Value == "":
			all[last].Value += f.Value
		default:
			all[last].Value += "," + f.Value
		}
	}
	return all
}
