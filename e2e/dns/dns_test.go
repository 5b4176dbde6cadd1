// Package dns tests `rollcall serve --dns-addr` with Go's own resolver.
package dns

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const orders = "orders.rollcall.internal."

// resolverAt asks one server, whatever the machine's own settings.
func resolverAt(addr string) *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, addr)
	}}
}

func resolves(ctx context.Context, resolver *net.Resolver, name string, want ...string) func() error {
	return func() error {
		got, err := resolver.LookupHost(ctx, name)
		if slices.Sort(got); err == nil && !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			return fmt.Errorf("%s is %v, want %v", name, got, want)
		}
		return err
	}
}

func TestAnswersFollowTheRegistry(t *testing.T) {
	t.Parallel()
	addr := harness.FreeAddr(t)
	server := harness.NewServer(t, "--dns-addr", addr).WriteConfig("services:\n  db:\n    endpoints: [{address: '127.0.0.9:5432'}]\n").Start()
	resolver := resolverAt(addr)
	harness.Must(t, resolves(t.Context(), resolver, "db.rollcall.internal.", "127.0.0.9")())

	// More than UDP holds, so that the resolver must come back over TCP.
	var ips []string
	var leases []*harness.Lease
	for i := range 100 {
		ips = append(ips, fmt.Sprint("127.0.1.", 1+i))
		leases = append(leases, server.Eureka().Register(harness.Instance{App: "ORDERS", Addr: ips[i] + ":8080"}))
	}
	harness.Eventually(t, resolves(t.Context(), resolver, orders, ips...))
	leases[0].Cancel()
	leases[1].Override("OUT_OF_SERVICE")
	leases[2].SetStatus("DOWN")
	harness.Eventually(t, resolves(t.Context(), resolver, orders, ips[3:]...))

	_, records, err := resolver.LookupSRV(t.Context(), "http", "tcp", orders)
	if err != nil || len(records) != 97 {
		t.Fatalf("%d SRV records: %v", len(records), err)
	}
	for _, record := range records {
		label, _, _ := strings.Cut(record.Target, ".")
		harness.Must(t, resolves(t.Context(), resolver, record.Target, strings.ReplaceAll(label, "-", "."))())
	}
	if code := server.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestWarmingUpIsAFailureAndNotAPartialAnswer(t *testing.T) {
	t.Parallel()
	addr := harness.FreeAddr(t)
	server := harness.StartServer(t, "--dns-addr", addr)
	server.Eureka().Register(harness.Instance{App: "orders", Addr: "127.0.0.1:8080", Interval: time.Second})
	server.Kill()
	server.DataDir = t.TempDir()
	server.Launch().WaitLog("warming up")
	var failure *net.DNSError
	if ips, err := resolverAt(addr).LookupHost(t.Context(), orders); !errors.As(err, &failure) || !failure.IsTemporary || failure.IsTimeout {
		t.Errorf("got %v, %v", ips, err)
	}
}

func TestAddressesThatAreRefused(t *testing.T) {
	t.Parallel()
	busy, err := net.ListenPacket("udp", harness.FreeAddr(t))
	harness.Must(t, err)
	defer busy.Close()
	for addr, text := range map[string]string{
		busy.LocalAddr().String():                   "address already in use; stop what holds it, or choose another with --dns-addr",
		fmt.Sprint("0.0.0.0:", harness.FreePort(t)): "DNS queries carry no credentials",
		"53": "must be a host and a port",
	} {
		server := harness.NewServer(t, "--dns-addr", addr).Launch()
		if server.Wait() == 0 {
			t.Errorf("%s was accepted", addr)
		}
		harness.Must(t, harness.Contains(server.Log(), text))
	}
}
