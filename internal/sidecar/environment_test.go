package sidecar

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestProxyVariables(t *testing.T) {
	const (
		url    = "http://127.0.0.1:15001"
		direct = "localhost,127.0.0.1,::1,rollcall-1"
		java   = "-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=15001 -Dhttp.nonProxyHosts="
		hosts  = "localhost|*.localhost|127.0.0.1|[::1]|rollcall-1|*.rollcall-1"
	)
	type variables = map[string]string
	for name, c := range map[string]struct {
		own variables
		// want is empty for a variable that is left alone.
		want variables
		kept []string
	}{
		"nothing set": {want: variables{
			"http_proxy": url, "HTTP_PROXY": url, "no_proxy": direct, "NO_PROXY": direct, "https_proxy": "",
			"NODE_USE_ENV_PROXY": "1", "JAVA_TOOL_OPTIONS": java + hosts,
		}},
		"lists are added to": {
			own: variables{"no_proxy": ".corp, localhost", "NO_PROXY": "10.0.0.0/8", "JAVA_TOOL_OPTIONS": "-Xmx1g"},
			want: variables{
				"NO_PROXY": ".corp,localhost,10.0.0.0/8,127.0.0.1,::1,rollcall-1", "JAVA_TOOL_OPTIONS": java + "corp|*.corp|" + hosts + " -Xmx1g",
			},
		},
		"a star stays alone":    {own: variables{"no_proxy": "*"}, want: variables{"no_proxy": "*", "JAVA_TOOL_OPTIONS": java + "*"}},
		"the sidecar's own URL": {own: variables{"http_proxy": url + "/"}, want: variables{"HTTP_PROXY": url}},
		"other proxies": {
			own:  variables{"HTTP_PROXY": "http://squid:3128", "JAVA_TOOL_OPTIONS": "-Dhttp.proxyHost=squid", "NODE_USE_ENV_PROXY": "0"},
			want: variables{"http_proxy": "", "HTTP_PROXY": "", "JAVA_TOOL_OPTIONS": "", "NODE_USE_ENV_PROXY": "0"},
			kept: []string{"HTTP_PROXY", "JAVA_TOOL_OPTIONS"},
		},
	} {
		list, kept := proxyVariables(func(name string) string { return c.own[name] }, netip.MustParseAddrPort("127.0.0.1:15001"), []string{"rollcall-1"})
		got := variables{}
		for _, variable := range list {
			key, value, _ := strings.Cut(variable, "=")
			got[key] = value
		}
		for key, want := range c.want {
			if got[key] != want {
				t.Errorf("%s: %s is %q, want %q", name, key, got[key], want)
			}
		}
		if diff := cmp.Diff(c.kept, kept); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
