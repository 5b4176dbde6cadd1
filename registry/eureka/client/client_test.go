package client_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, server *httptest.Server, userinfo string) *client.Client {
	t.Cleanup(server.Close)
	clients, err := client.NewAll([]string{strings.Replace(server.URL, "://", "://"+userinfo+"@", 1) + "/eureka"}, nil)
	must(t, err)
	return clients[0]
}

func TestAnInstancesLife(t *testing.T) {
	handler := eureka.NewHandler(eureka.Options{
		Registry: registry.New(registry.Options{}),
		Authorize: func(r *http.Request, _ eureka.Need) (string, error) {
			if user, password, _ := r.BasicAuth(); user != "me" || password != "p@ss:/" {
				return "", errors.New("wrong password")
			}
			return "me", nil
		},
	})
	c, ctx := connect(t, httptest.NewServer(handler), "me:p%40ss%3A%2F"), t.Context()
	key := registry.NewKey("my cart", "a/b +c?#")
	instance := &registry.Instance{Key: key, HostName: "localhost", IPAddr: "127.0.0.1", LastDirty: 5}
	must(t, c.Register(ctx, &registry.Entry{Instance: instance, Status: registry.Up, Metadata: workload.LabelsOf(map[string]string{"a b": "c&d"})}))
	must(t, c.Heartbeat(ctx, key, 5))
	must(t, c.SetOverride(ctx, key, registry.OutOfService))
	list, err := c.Fetch(ctx)
	must(t, err)
	if got := list.Instances[0]; got.Instance.Key != key || got.Override != registry.OutOfService || got.Instance.Metadata.Get("a b") != "c&d" {
		t.Errorf("got %+v with override %q", got.Instance, got.Override)
	}
	must(t, c.RemoveOverride(ctx, key))
	must(t, c.Cancel(ctx, key))
	delta, err := c.Do(ctx, http.MethodGet, "apps/delta", nil)
	must(t, err)
	list, err = codec.DecodeList(delta)
	must(t, err)
	if got := list.Instances[0]; got.Action != codec.Deleted || got.Override != "" {
		t.Errorf("got %+v", got)
	}
	if err := c.Heartbeat(ctx, key, 5); !errors.Is(err, registry.ErrNotFound) {
		t.Errorf("a heartbeat after the cancel: got %v", err)
	}
}

func TestErrorsHoldNoCredentials(t *testing.T) {
	check := func(err error, want string) {
		t.Helper()
		if err == nil || strings.Contains(err.Error(), "hunter") || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q and no password", err, want)
		}
	}
	for _, bad := range []string{"me:hunter@localhost", "http://me:hunter%@localhost", "http://me:1/hunter@localhost/", "http://me:1#hunter@localhost"} {
		_, err := client.NewAll([]string{bad}, nil)
		check(err, "must look like")
	}
	server := httptest.NewServer(http.RedirectHandler("/login", http.StatusFound))
	c := connect(t, server, "me:hunter")
	check(c.SetOverride(t.Context(), registry.NewKey("a", "b"), "hunter"), "status 302") // nor is a query quoted
	server.Close()
	_, err := c.Fetch(t.Context())
	check(err, "GET "+server.URL+"/eureka/apps/")
}
