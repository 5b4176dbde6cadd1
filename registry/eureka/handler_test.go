package eureka_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

var fromClient = registry.Origin{Source: registry.FromClient}

// server is a handler under test, called without sockets.
type server struct {
	testing.TB
	*eureka.Handler
	registry *registry.Registry
}

func newServer(t testing.TB, opts eureka.Options) server {
	if opts.Registry == nil {
		opts.Registry = registry.New(registry.Options{})
	}
	handler := eureka.NewHandler(opts)
	return server{t, handler, opts.Registry}
}

// do sends a request such as "GET /eureka/apps", in JSON unless the headers, given in pairs, say otherwise.
func (s server) do(line, body string, headers ...string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(line, " ")
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	r.RemoteAddr = "127.0.0.9:4000"
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Accept", "application/json")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	return w
}

func (s server) expect(status int, line, body string, headers ...string) string {
	s.Helper()
	w := s.do(line, body, headers...)
	if w.Code != status {
		s.Fatalf("%.200s: got %d %.200q, want %d", line, w.Code, w.Body, status)
	}
	return w.Body.String()
}

// registration is a small valid body. more holds further JSON fields, each after a comma.
func registration(app, id, more string) string {
	return fmt.Sprintf(`{"instance":{"app":%q,"instanceId":%q,"hostName":"localhost","ipAddr":"127.0.0.1",
		"dataCenterInfo":{"name":"MyOwn"}%s}}`, app, id, more)
}

func (s server) register(app, id, more string) {
	s.Helper()
	s.expect(http.StatusNoContent, "POST /eureka/apps/"+app, registration(app, id, more))
}

// expectList checks a list, given as its hash and then "ACTION APP/id STATUS" for each instance.
func (s server) expectList(target string, want ...string) {
	s.Helper()
	list, err := codec.DecodeList([]byte(s.expect(http.StatusOK, "GET "+target, "")))
	if err != nil || list.Rejected != nil {
		s.Fatal(err, list.Rejected)
	}
	got := []string{list.Hash}
	for _, item := range list.Instances {
		got = append(got, fmt.Sprint(item.Action, " ", item.Instance.Key, " ", item.Instance.Status))
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		s.Fatalf("%s: got %q, want %q", target, got, want)
	}
}

func TestEachWriteIsVisibleToTheNextRead(t *testing.T) {
	s := newServer(t, eureka.Options{})
	s.expectList("/eureka/apps", "")
	s.register("cart", "a", "")
	s.register("cart", "b", `,"status":"STARTING"`)
	s.expectList("/eureka/apps/", "STARTING_1_UP_1_", "ADDED CART/a UP", "ADDED CART/b STARTING")

	s.expect(http.StatusOK, "PUT /eureka/apps/cart/a/status?value=OUT_OF_SERVICE", "")
	s.expectList("/eureka/v2/apps/delta", "OUT_OF_SERVICE_1_STARTING_1_", "MODIFIED CART/a OUT_OF_SERVICE", "ADDED CART/b STARTING")

	// Spinnaker enables an instance by naming the override to remove.
	s.expect(http.StatusOK, "DELETE /eureka/apps/cart/a/status?value=OUT_OF_SERVICE", "")
	s.expect(http.StatusOK, "PUT /eureka/apps/CART/a", "")
	s.expectList("/v2/apps", "STARTING_1_UP_1_", "ADDED CART/a UP", "ADDED CART/b STARTING")

	s.expect(http.StatusOK, "DELETE /eureka/apps/CART/a", "")
	s.expectList("/eureka/apps/delta", "STARTING_1_", "ADDED CART/b STARTING", "DELETED CART/a UP")
	s.expect(http.StatusNotFound, "DELETE /eureka/apps/CART/a", "")
}
