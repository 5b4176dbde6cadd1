package address_test

import (
	"net/netip"
	"net/url"
	"testing"

	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

func FuzzAHostReadsBackAndStandsInAURL(f *testing.F) {
	for _, text := range []string{"Orders.Test.:80", " [::ffff:127.0.0.1]:1", "[fe80::1%eth0]:65535", "127.0.0.010:80", "a_b:0", "::1"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		host, port, err := address.ParseHostPort(text)
		if err != nil {
			port = 80
			if host, err = address.ParseHost(text); err != nil {
				return
			}
		}
		if _, err := netip.ParseAddr(host.Name); err == nil || host.IP.IsValid() == address.IsName(host.Name) {
			t.Fatalf("%#v is not either an address or a name", host)
		}
		written := host.WithPort(port)
		if again, againPort, err := address.ParseHostPort(written); err != nil || again != host || againPort != port {
			t.Fatalf("%s reads back as %v port %d: %v", written, again, againPort, err)
		}
		if parsed, err := url.Parse("http://" + written + "/"); err != nil || parsed.Hostname() != host.String() {
			t.Fatalf("a URL to %s leads to %v: %v", written, parsed, err)
		}
	})
}
