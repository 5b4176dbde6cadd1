package sidecar

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func FuzzTheUsersProxyVariablesAreKeptAndAddNoJavaOption(f *testing.F) {
	for _, own := range []string{".corp, localhost", "10.0.0.0/8 [::1],*.a.test:80", "a,*", "a|b -Dx='y"} {
		f.Add(own)
	}
	f.Fuzz(func(t *testing.T, own string) {
		getenv := func(name string) string { return map[string]string{"no_proxy": own}[name] }
		variables, _ := proxyVariables(getenv, netip.MustParseAddrPort("127.0.0.1:15001"), []string{"rollcall-1"})
		set := map[string]string{}
		for _, variable := range variables {
			name, value, _ := strings.Cut(variable, "=")
			set[name] = value
		}
		for _, host := range strings.Fields(strings.ReplaceAll(own, ",", " ") + " localhost rollcall-1") {
			if set["no_proxy"] != "*" && !slices.Contains(strings.Split(set["no_proxy"], ","), host) {
				t.Fatalf("no_proxy=%s lacks %q", set["no_proxy"], host)
			}
		}
		if java := set["JAVA_TOOL_OPTIONS"]; len(strings.Fields(java)) != 3 || strings.ContainsAny(java, `'"`) {
			t.Fatalf("JAVA_TOOL_OPTIONS=%s", java)
		}
	})
}
