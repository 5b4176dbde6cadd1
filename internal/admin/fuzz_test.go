package admin

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
)

func FuzzAQueryIsAnsweredInJSONOrRefusedAsTheCallersFault(f *testing.F) {
	routes := []string{"services", "service", "instances", "instance", "find", "proxies", "events", "progress"}
	for route := range routes {
		f.Add(uint8(route), "limit=2&search=Service&service=service-0&name=service-0&app=SERVICE-0&id=host-0:service-0:8080")
		f.Add(uint8(route), "after=a/b&name=127.1.0.1:8080&status=UP&wait=0s&address=127.1.0.1:8080&upAt=2027-01-01T00:00:00Z")
	}
	api, _ := serve(f, Options{})
	for n := range 6 {
		register(f, api, n, 2)
	}
	f.Fuzz(func(t *testing.T, route uint8, query string) {
		if values, _ := url.ParseQuery(query); values.Has("wait") && values.Get("wait") != "0s" {
			return
		}
		request, reply := httptest.NewRequest(http.MethodGet, "http://localhost/api/v1/"+routes[int(route)%len(routes)], nil), httptest.NewRecorder()
		request.RemoteAddr, request.URL.RawQuery = "127.0.0.1:40000", query
		api.ServeHTTP(reply, request)
		if code := reply.Code; code != http.StatusOK && code != http.StatusBadRequest && code != http.StatusNotFound || !json.Valid(reply.Body.Bytes()) {
			t.Fatalf("status %d: %s", code, reply.Body)
		}
	})
}
