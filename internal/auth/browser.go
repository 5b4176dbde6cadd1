package auth

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"golang.org/x/net/publicsuffix"
)

var errCrossOrigin = forbidden("a web page on another origin may not use this server")

// checkOrigin refuses what a page on another origin sends, bar a link that a person follows. It covers callers with
// credentials too, because a browser attaches a remembered password or certificate whichever page asks.
func checkOrigin(r *http.Request) error {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return nil
	case "": // not a browser, or one that does not think this origin secure
		origin := r.Header.Get("Origin")
		if origin == "" {
			return nil
		}
		if parsed, err := url.Parse(origin); err == nil && parsed.Host != "" && strings.EqualFold(parsed.Host, r.Host) {
			return nil
		}
	default:
		if r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document" {
			return nil
		}
	}
	return errCrossOrigin
}

// checkHost stops DNS rebinding, in which a page points its own name at this server and so becomes same-origin.
// The name must be one that the page's owner controls, and the browser sends it neither this server's credentials
// nor anything over TLS. Programs on other hosts may use any name, so that a fleet's defaultZone keeps working.
func (g *Guard) checkHost(r *http.Request, c *Caller, p *policy) error {
	if !c.anonymous() || r.TLS != nil || !c.addr.IsLoopback() && !fromBrowser(r) {
		return nil
	}
	host := strings.TrimSuffix(strings.ToLower((&url.URL{Host: r.Host}).Hostname()), ".")
	if host == g.hostname || !registrable(host) || p.hosts.MatchString(host) {
		return nil
	}
	return forbidden("the host name %q is not known to be this server's, so the request may come from DNS rebinding; "+
		"add the name to access.allowed-hosts, or send credentials", clip(host))
}

// fromBrowser looks for headers that browsers add. A page can change some, but cannot remove them all.
func fromBrowser(r *http.Request) bool {
	for _, name := range []string{"Accept-Language", "Origin", "Referer", "Sec-Fetch-Site"} {
		if _, sent := r.Header[name]; sent {
			return true
		}
	}
	return strings.HasPrefix(r.UserAgent(), "Mozilla/")
}

// registrable reports whether a stranger could own a name in the public DNS. Addresses, Docker's single labels,
// and Kubernetes' service.namespace.svc and .cluster.local cannot be owned.
func registrable(host string) bool {
	dot := strings.LastIndexByte(host, '.')
	if _, err := netip.ParseAddr(host); err == nil || dot < 0 || strings.HasSuffix(host, ".home.arpa") {
		return false
	}
	// A domain that the list does not know comes back as its bare last label. Some, like .za, have only longer rules.
	suffix, icann := publicsuffix.PublicSuffix(host)
	return icann || suffix != host[dot+1:]
}

// Shared between replies, which never modify them.
var (
	noSniff    = []string{"nosniff"}
	sameOrigin = []string{"same-origin"}
	noFrames   = []string{"DENY"}
)

// forbidEmbedding keeps another origin from loading a reply as a script or an image, or framing the dashboard.
func forbidEmbedding(header http.Header) {
	header["X-Content-Type-Options"] = noSniff
	header["Cross-Origin-Resource-Policy"] = sameOrigin
	header["X-Frame-Options"] = noFrames
}
