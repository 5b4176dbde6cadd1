package sidecar

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/registry/eureka/serviceurl"
)

func TestHowEnvoyReachesRollcall(t *testing.T) {
	for _, c := range []struct{ servers, xds, ca, token, want string }{
		{servers: "http://a:8761 http://[::1]/eureka", want: "[a:18000 [::1]:18000] ca= token="},
		{servers: "http://me:secret@a", xds: "b:1", want: "[b:1] ca= token=secret"},
		{servers: "https://me:secret@a", ca: "ca.pem", token: "given", want: "[a:18000] ca=ca.pem token=given"},
		{servers: "https://a", xds: "http://b:1", ca: "ca.pem", want: "[b:1] ca= token="},
		{servers: "https://a", xds: "b:1", want: "Envoy needs --ca"},
		{servers: "https://a", xds: "http://b:1 c:1", ca: "ca.pem", want: "either every address"},
	} {
		servers, err := serviceurl.ParseAll(strings.Fields(c.servers))
		if err != nil {
			t.Fatal(err)
		}
		o := Options{Servers: servers, XDSAddrs: strings.Fields(c.xds), CA: c.ca, Token: func() (string, error) { return c.token, nil }}
		node, err := o.bootstrap()
		token, _ := o.token()
		if got := fmt.Sprintf("%v ca=%s token=%s", node.Servers, node.CAFile, token); got != c.want && !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}
