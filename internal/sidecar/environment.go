package sidecar

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

// proxyVariables returns what sends a program's plain HTTP to the proxy, except that for this machine and the direct
// hosts. Lists that getenv has already are added to. A proxy that it names is kept, and kept lists those variables.
func proxyVariables(getenv func(string) string, proxy netip.AddrPort, direct []string) (variables, kept []string) {
	set := func(name, value string) { variables = append(variables, name+"="+value) }

	// Programs differ in which letter case they read, and in which they prefer.
	url := "http://" + proxy.String()
	for _, name := range []string{"http_proxy", "HTTP_PROXY"} {
		if own := getenv(name); own != "" && strings.TrimSuffix(own, "/") != url {
			kept = append(kept, name)
		}
	}
	if kept == nil {
		set("http_proxy", url)
		set("HTTP_PROXY", url)
	}
	bypassed := bypassedHosts(getenv("no_proxy")+","+getenv("NO_PROXY"), direct)
	set("no_proxy", strings.Join(bypassed, ","))
	set("NO_PROXY", strings.Join(bypassed, ","))
	set("NODE_USE_ENV_PROXY", cmp.Or(getenv("NODE_USE_ENV_PROXY"), "1"))

	// Of two values for one property the JVM takes the later, so the user's come last.
	if own := getenv("JAVA_TOOL_OPTIONS"); strings.Contains(own, "-Dhttp.proxyHost=") {
		kept = append(kept, "JAVA_TOOL_OPTIONS")
	} else {
		set("JAVA_TOOL_OPTIONS", strings.TrimSpace(fmt.Sprintf("-Dhttp.proxyHost=%s -Dhttp.proxyPort=%d -Dhttp.nonProxyHosts=%s %s",
			proxy.Addr(), proxy.Port(), javaPatterns(bypassed), own)))
	}
	return variables, kept
}

func bypassedHosts(own string, direct []string) (hosts []string) {
	listed := strings.Fields(strings.ReplaceAll(own, ",", " "))
	if slices.Contains(listed, "*") {
		return []string{"*"} // curl takes a star for everything only if it stands alone
	}
	for _, host := range slices.Concat(listed, []string{"localhost", "127.0.0.1", "::1"}, direct) {
		if !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// javaPatterns translates no_proxy's entries. Java has no form for those with a port or a prefix length.
func javaPatterns(hosts []string) string {
	var patterns []string
	for _, entry := range hosts {
		switch host, _ := address.ParseHost(strings.TrimLeft(entry, "*.")); {
		case entry == "*":
			return "*"
		case host.Name != "":
			patterns = append(patterns, host.Name, "*."+host.Name)
		case host.IP.Is4():
			patterns = append(patterns, host.String())
		case host.IP.Is6():
			patterns = append(patterns, "["+host.String()+"]")
		}
	}
	return strings.Join(patterns, "|")
}
