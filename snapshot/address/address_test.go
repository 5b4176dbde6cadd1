package address_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

func TestCheck(t *testing.T) {
	const remote = "192.0.2.7"
	for _, test := range []struct{ ip, registrant, refusal string }{
		{"192.0.2.1", remote, ""},
		{"2001:db8::1", remote, ""},
		{"127.0.0.1", "", ""},
		{"127.0.0.2", "127.0.0.1", ""},
		{"127.0.0.1", "::1", ""},
		{"::1", "::ffff:127.0.0.1", ""},
		{"127.0.0.1", remote, "loopback"},
		{"127.9.9.9", remote, "loopback"},
		{"::1", remote, "loopback"},
		{"::ffff:127.0.0.1", remote, "loopback"},
		{"127.0.0.1", "junk", "loopback"},
		{"0.0.0.0", "", "unspecified"},
		{"0.1.2.3", "", "unspecified"},
		{"::", "", "unspecified"},
		{"::ffff:0.0.0.0", "", "unspecified"},
		{"169.254.1.1", "", "link-local"},
		{"::ffff:169.254.1.1", "", "link-local"},
		{"fe80::1", "", "link-local"},
		{"224.0.0.1", "", "multicast"},
		{"ff02::1", "", "multicast"},
		{"255.255.255.255", "", "broadcast"},
	} {
		err := address.Check(netip.MustParseAddr(test.ip), test.registrant)
		if (err == nil) != (test.refusal == "") || (err != nil && !strings.Contains(err.Error(), test.refusal)) {
			t.Errorf("%s from %q: got %v, want %q", test.ip, test.registrant, err, test.refusal)
		}
	}
}

func TestParseHost(t *testing.T) {
	for text, want := range map[string]string{
		" 192.0.2.1\r\n":          "192.0.2.1",
		"::ffff:192.0.2.1":        "192.0.2.1",
		"[2001:DB8::1]":           "2001:db8::1",
		"2001:db8:0:0:0:0:0:1%e0": "2001:db8::1",
		"Orders-1.Example.":       "orders-1.example",
		"my_host":                 "my_host",
		"":                        "",
		"192.0.2.1:80":            "",
		"192.0.2.256":             "",
		"0177.0.0.1":              "",
		"2130706433":              "",
		"a b":                     "",
		"a..b":                    "",
		"http://a":                "",
	} {
		if host, err := address.ParseHost(text); host.String() != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q, %v; want %q", text, host, err, want)
		}
	}
}

func TestIsName(t *testing.T) {
	for _, name := range []string{"a", "Orders", "orders-v2", "a_b", "orders.example.com", "1", strings.Repeat("a", 253)} {
		if !address.IsName(name) {
			t.Errorf("%q is refused", name)
		}
	}
	for _, name := range []string{"", "*", ".a", "a.", "a b", "a/b", "a+grpc", "a:1", "a\n", "é", "${vip}", strings.Repeat("a", 254)} {
		if address.IsName(name) {
			t.Errorf("%q is accepted", name)
		}
	}
}
