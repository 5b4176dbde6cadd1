package eureka

import (
	"net/url"
	"testing"
)

func FuzzAnEscapedPathAndQueryReadAsTheyWereMeant(f *testing.F) {
	f.Add("CART", "host:cart:80", "UP")
	f.Add("a/b", "/é %2F+/", "a&value=b")
	f.Fuzz(func(t *testing.T, app, id, value string) {
		if app == "" || id == "" {
			return
		}
		query := url.Values{"a": {value}, "value": {value, "a later one"}}
		target, err := url.ParseRequestURI("/registry/eureka/v2/apps/" + url.PathEscape(app) + "/" + url.PathEscape(id) + "/status?" + query.Encode())
		if err != nil {
			t.Fatal(err)
		}
		p, ok := belowBase(target, "/registry")
		route, gotApp := p.next(), p.next()
		p, last := p.cutLast()
		if !ok || route != "apps" || gotApp != app || p.tail() != id || last != "status" {
			t.Fatalf("%v reads as %q, %q, %q and %q", target, route, gotApp, p.tail(), last)
		}
		if got, err := url.QueryUnescape(queryValue(target.RawQuery, "value")); err != nil || got != value {
			t.Fatalf("%v has the value %q: %v", target, got, err)
		}
	})
}
