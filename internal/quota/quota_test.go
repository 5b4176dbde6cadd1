package quota

import (
	"net/netip"
	"strings"
	"testing"
)

func TestOneCallerCannotTakeAWholePool(t *testing.T) {
	pool := &Pool{Name: "things", Limit: 100, Little: 8}
	take := func(from string) (taken int) {
		for pool.Take(netip.MustParseAddr(from), 1) == nil {
			taken++
		}
		return taken
	}
	if got := [...]int{take("::1"), take("::2"), take("127.0.0.2"), take("127.0.0.3"), take("127.0.0.4")}; got != [...]int{90, 0, 8, 2, 0} {
		t.Errorf("got %v", got)
	}
	pool.Add(netip.IPv6Loopback(), -1)
	if got := [...]int{take("::1"), take("127.0.0.4")}; got != [...]int{0, 1} {
		t.Errorf("after one was given back, got %v", got)
	}
}

func TestClaims(t *testing.T) {
	pool := Bytes("tests", 400<<20)
	connect := func() *Connection { return &Connection{Pool: pool, From: netip.IPv6Loopback(), Free: 1 << 10} }
	expect := func(err error, want string) {
		t.Helper()
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	shared := connect()
	first, second, other, small := shared.Claim(), shared.Claim(), connect().Claim(), connect().Claim()
	expect(first.Grow(200<<20), "")
	expect(second.Grow(100<<20), "one connection's limit of 256 MiB for tests")
	expect(other.Resize(300<<20), "one connection's limit")
	expect(other.Resize(250<<20), "the node's limit of 400 MiB for tests")
	expect(other.Resize(160<<20+2<<10), "")
	expect(small.Grow(1<<10), "")
	expect(small.Grow(1), "keeps the rest for addresses that hold less")

	for _, claim := range []*Claim{first, second, other, small, first} {
		claim.Release()
	}
	expect(first.Grow(1<<20), "canceled")
	if pool.used != 0 || len(pool.byCaller) != 0 {
		t.Errorf("%d bytes of %d callers are left", pool.used, len(pool.byCaller))
	}
}
