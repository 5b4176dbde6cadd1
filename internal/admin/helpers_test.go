package admin

import (
	"context"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/auth/access"
	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
	"github.com/rollcall-mesh/rollcall/xds"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve fills in the parts that options leave out, and returns the API with a client of it.
func serve(t testing.TB, options Options, credentials ...access.Credential) (*API, *jsonapi.Client) {
	guard, err := auth.New(auth.Options{
		Config: access.Config{Credentials: credentials}, EurekaAddr: "127.0.0.1:0", XDSAddr: "127.0.0.1:0", Log: zap.NewNop(),
	})
	must(t, err)
	current := &config.Config{Policy: policy.Default()}
	options.Guard, options.Gate, options.Config = guard, new(readiness.Gate), func() *config.Config { return current }
	options.Registry = registry.New(registry.Options{})
	options.Catalog = catalog.New(catalog.Options{}, options.Registry)
	options.XDS = xds.New(xds.Options{Source: options.Catalog})
	if options.Backend == nil {
		options.Backend = func() (none registry.BackendStatus) { return none }
	}
	api := New(options)
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	return api, &jsonapi.Client{URL: server.URL}
}

// register adds instance n of a fleet that is spread over a number of services. Every hundredth is DOWN.
func register(t testing.TB, api *API, n, services int) {
	app, ip := fmt.Sprintf("service-%d", n%services), fmt.Sprintf("127.%d.%d.%d", 1+n>>16, n>>8&255, n&255)
	instance := &registry.Instance{
		Key: registry.Key{App: strings.ToUpper(app), ID: fmt.Sprintf("host-%d:%s:8080", n, app)}, HostName: ip, IPAddr: ip, VIPAddress: app,
		Status: registry.Up, Port: registry.Port{Number: 8080, Enabled: true}, Metadata: registry.MetadataOf(map[string]string{"zone": fmt.Sprint("zone-", n%3)}),
	}
	if n%100 == 99 {
		instance.Status = registry.Down
	}
	must(t, api.opts.Registry.Register(context.Background(), instance, "", registry.Origin{Source: registry.FromClient}))
}
