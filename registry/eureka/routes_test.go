package eureka_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

func TestPathsAsClientsSendThem(t *testing.T) {
	for _, c := range []struct{ app, id, path string }{
		{"cart", "a", "/eureka//apps//cart//a/"},
		{"cart", "a", "//eureka/v2/apps/Cart/a"},
		{"cart", "h:cart:80", "/v2/apps/CART/h%3Acart:80"},
		{"cart", "a#b?c%", "/eureka/apps/CART/a%23b%3Fc%25"},
		{"cart", "a/b", "/eureka/apps/CART/a%2Fb"},
		{"cart", "http://a/../b", "/eureka/apps/CART/http://a/../b"},
		{"cart", "a/status", "/eureka/apps/CART/a/status"},
		{"cart", "status", "/eureka/apps/CART/status"},
		{"cart", "a+b", "/eureka/apps/CART/a+b"},
		{"my cart", "a b+c", "/eureka/apps/MY+CART/a+b%2Bc"},
	} {
		s := newServer(t, eureka.Options{})
		s.expect(http.StatusNoContent, "POST /eureka/apps/"+url.PathEscape(c.app)+"/", registration(c.app, c.id, ""))
		for _, line := range []string{"GET ", "PUT ", "PUT /status?value=DOWN", "DELETE /status/", "PUT /metadata?a=b", "DELETE "} {
			method, suffix, _ := strings.Cut(line, " ")
			s.expect(http.StatusOK, method+" "+c.path+suffix, "")
		}
		s.expectList("/eureka/apps", "")
	}
}

func TestAnIDCannotHideAnotherInstancesStatusRoute(t *testing.T) {
	s := newServer(t, eureka.Options{})
	s.register("cart", "a", "")
	s.register("cart", "a/status", "")
	s.expect(http.StatusOK, "PUT /eureka/apps/cart/a/status?value=DOWN", "")
	s.expectList("/eureka/apps", "DOWN_1_UP_1_", "ADDED CART/a DOWN", "ADDED CART/a/status UP")
}

func TestOwnsOnlyItsOwnPaths(t *testing.T) {
	s, view := newServer(t, eureka.Options{}), newServer(t, eureka.Options{Prefix: "/views/web"})
	for path, want := range map[string]string{
		"/eureka": "root", "/v2/apps": "root", "/lastn": "root", "/views/web/eureka/apps": "view",
		"/": "", "/eurekas": "", "/eureka%2Fapps": "", "/metrics": "", "/views/webs/eureka/apps": "",
	} {
		r := httptest.NewRequest(http.MethodGet, path, nil)
		if s.Owns(r) != (want == "root") || view.Owns(r) != (want == "view") {
			t.Errorf("%s: owned by the root %v and the view %v, want %q", path, s.Owns(r), view.Owns(r), want)
		}
	}
}

func TestAHeartbeatAsksForARegistrationWithAnEmpty404(t *testing.T) {
	s := newServer(t, eureka.Options{})
	s.register("cart", "a", `,"lastDirtyTimestamp":5`)
	masked := *s.registry.Get(registry.NewKey("cart", "a")).Instance
	masked.ID, masked.Status, masked.StatusMasked = "masked", registry.OutOfService, true
	s.registry.Replace(&masked, registry.OutOfService, registry.Origin{Source: registry.FromPeer})
	heartbeat := func(status int, target string) {
		t.Helper()
		if body := s.expect(status, "PUT /eureka/apps/cart/"+target, "{}"); body != "" {
			t.Errorf("%s: the reply has a body: %s", target, body)
		}
	}
	heartbeat(http.StatusOK, "a?status=DOWN&lastDirtyTimestamp=5")
	heartbeat(http.StatusOK, "a?lastDirtyTimestamp=4")
	heartbeat(http.StatusNotFound, "a?lastDirtyTimestamp=6")
	heartbeat(http.StatusNotFound, "b")
	for _, overtaking := range []string{"STARTING", "DOWN"} {
		s.register("cart", "a", `,"lastDirtyTimestamp":5,"status":"`+overtaking+`"`)
		heartbeat(http.StatusOK, "a?status="+overtaking+"&lastDirtyTimestamp=5")
		heartbeat(http.StatusNotFound, "a?status=UP&lastDirtyTimestamp=5")
		s.register("cart", "a", `,"lastDirtyTimestamp":5`)
		heartbeat(http.StatusOK, "a?status=UP&lastDirtyTimestamp=5")
	}
	heartbeat(http.StatusOK, "masked")
	s.expect(http.StatusOK, "DELETE /eureka/apps/cart/masked/status", "")
	heartbeat(http.StatusNotFound, "masked")
}

func gzipped(text string) string {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, _ = io.WriteString(writer, text)
	_ = writer.Close()
	return out.String()
}

type fullDisk struct{}

func (fullDisk) Commit(context.Context, registry.Record, registry.Origin) error {
	return errors.New("/secret/path: no space left")
}

func TestARefusedWriteSaysWhyAndChangesNothing(t *testing.T) {
	s := newServer(t, eureka.Options{Registry: registry.New(registry.Options{MaxInstances: 1, Committer: fullDisk{}})})
	body := registration("cart", "a", `,"metadata":{"big":"`+strings.Repeat("x", codec.MaxMetadataBytes-10)+`"}`)
	s.expect(http.StatusNoContent, "POST /eureka/apps/cart", gzipped(body), "Content-Encoding", "gzip")
	before := s.registry.Get(registry.NewKey("cart", "a"))
	huge := strings.Repeat(" ", codec.MaxBody) + body
	for _, c := range []struct {
		status                   int
		line, body, coding, want string
	}{
		{400, "POST shop", body, "", "Mismatched appName, expecting SHOP but was CART"},
		{400, "POST cart", registration("cart", "a", `,"port":"x"`), "", "port must be"},
		{400, "POST cart", body, "gzip", "cannot inflate"},
		{413, "POST cart", huge, "", "the limit is 1048576 bytes"},
		{413, "POST cart", gzipped(huge), "gzip", "the limit is 1048576 bytes"},
		{415, "POST cart", body, "br", "Content-Encoding"},
		{507, "POST cart", registration("cart", "b", ""), "", "max-instances"},
		{400, "PUT cart/a?lastDirtyTimestamp=x", "", "", "lastDirtyTimestamp"},
		{400, "PUT cart/a/status", "", "", "value must be"},
		{400, "DELETE cart/a/status?value=x", "", "", "value must be"},
		{400, "PUT cart/a/metadata?a=%zz", "", "", "cannot read the query"},
		{400, "PUT cart/a/metadata?a=%e9", "", "", "not UTF-8"},
		{413, "PUT cart/a/metadata?more=0123456789", "", "", "metadata is too large"},
		{503, "PUT cart/a/metadata?big=a;b", "", "", "could not be stored\n"},
		{503, "PUT cart/a/status?value=DOWN", "", "", "could not be stored\n"},
		{405, "PATCH cart/a", "", "", "method"},
	} {
		line := strings.Replace(c.line, " ", " /eureka/apps/", 1)
		if got := s.expect(c.status, line, c.body, "Content-Encoding", c.coding); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.line, got, c.want)
		}
	}
	if entries := s.registry.Entries(); len(entries) != 1 || entries[0] != before {
		t.Errorf("the registry changed: %v", entries)
	}
}

func TestFormatAndCodingFollowTheAcceptHeaders(t *testing.T) {
	s := newServer(t, eureka.Options{})
	for _, c := range [][3]string{
		{"", "", "application/xml "},
		{"*/*", "deflate, GZIP", "application/xml gzip"},
		{"application/json;charset=UTF-8", "gzip;q=0.5", "application/json gzip"},
		{"application/*+json", "gzip;q=0, identity", "application/json "},
	} {
		header := s.do("GET /eureka/apps", "", "Accept", c[0], "Accept-Encoding", c[1]).Header()
		if got := header.Get("Content-Type") + " " + header.Get("Content-Encoding"); got != c[2] {
			t.Errorf("%q: got %q", c, got)
		}
	}
}

func TestAClosedGateTakesWritesAndWithholdsReads(t *testing.T) {
	var gate readiness.Gate
	open := gate.Hold("warming up")
	s := newServer(t, eureka.Options{Gate: &gate})
	s.register("cart", "a", "")
	s.expect(http.StatusOK, "PUT /eureka/apps/cart/a", "")
	s.expect(http.StatusOK, "GET /eureka/apps/cart/a", "")
	s.expect(http.StatusNotFound, "PUT /eureka/apps/cart/b", "")
	for _, path := range []string{"apps", "apps/delta", "apps/cart", "apps/cart/b", "instances/b", "vips/cart", "svips/cart"} {
		if body := s.expect(http.StatusServiceUnavailable, "GET /eureka/"+path, ""); !strings.Contains(body, "warming up") {
			t.Errorf("%s: got %q", path, body)
		}
	}
	open()
	s.expectList("/eureka/apps", "UP_1_", "ADDED CART/a UP")
	s.expectList("/eureka/apps/delta", "UP_1_", "ADDED CART/a UP")
}

func TestRecentRegistrationsAndCancels(t *testing.T) {
	s := newServer(t, eureka.Options{})
	for i := range 1002 {
		s.register("cart", fmt.Sprint("<i>", i), "")
	}
	s.expect(http.StatusOK, "DELETE /eureka/apps/cart/%3Ci%3E0", "")
	page := s.expect(http.StatusOK, "GET /lastn", "", "Accept", "text/html")
	cancelled, registered, _ := strings.Cut(page, "<h2>Registered")
	if strings.Contains(page, "<i>") || !strings.Contains(cancelled, "&gt;0<td>cancelled") ||
		strings.Count(registered, "<td>registered") != 1000 || strings.Index(registered, "&gt;1001<") > strings.Index(registered, "&gt;2<") {
		t.Errorf("got %.900s", page)
	}
	if got := s.expect(http.StatusOK, "GET /lastn", ""); !strings.Contains(got, `"kind":"cancelled","app":"CART"`) {
		t.Errorf("got %.300s", got)
	}
}

func FuzzRouter(f *testing.F) {
	for i, target := range []string{"/eureka/apps/cart/a%2Fb/status?value=UP", "/v2/apps/cart/a/b/metadata?x=%00;", "/eureka/v2//apps/delta",
		"/eureka/instances/a+/", "/eureka/vips/cart", "/eureka/apps/cart", "/lastn", "/eureka/status"} {
		for method := range 4 {
			f.Add(uint8(method+i), target)
		}
	}
	f.Fuzz(func(t *testing.T, method uint8, target string) {
		parsed, err := url.ParseRequestURI(target)
		if err != nil {
			return
		}
		allowed := false
		s := newServer(t, eureka.Options{Authorize: func(*http.Request, eureka.Need) (string, error) { allowed = true; return "", nil }})
		s.register("cart", "a/b", `,"vipAddress":"cart"`)
		allowed = false
		r := httptest.NewRequest([]string{"GET", "PUT", "POST", "DELETE"}[method%4], "/", strings.NewReader(registration("cart", "c", "")))
		r.URL = parsed
		r.Header.Set("Content-Type", "application/json")
		w := httptest.NewRecorder()
		s.ServeHTTP(w, r)
		if w.Code >= 500 || w.Code/100 == 3 || w.Code < 300 && (!allowed || !s.Owns(r)) {
			t.Fatalf("status %d; authorized: %v; owned: %v", w.Code, allowed, s.Owns(r))
		}
		if list, err := codec.DecodeList([]byte(s.expect(http.StatusOK, "GET /eureka/apps", ""))); err != nil || len(list.Instances) != s.registry.Len() {
			t.Fatal("the list is unreadable:", err, list.Rejected)
		}
	})
}
