package auth_test

import (
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/auth/access"
)

func TestDNSBeyondLoopbackIsAnAnonymousRead(t *testing.T) {
	credentials := []access.Credential{{Name: "ops", Certificates: []string{"CN=ops"}, Roles: []auth.Role{auth.Operate}}}
	readers := &access.Anonymous{Roles: []auth.Role{auth.Read}}
	for name, c := range map[string]struct {
		config        access.Config
		flag, allowed bool
	}{
		"by default":                  {},
		"with the flag":               {flag: true, allowed: true},
		"with the flag, narrowed":     {config: access.Config{Anonymous: &access.Anonymous{}}, flag: true},
		"with credentials":            {config: access.Config{Credentials: credentials}},
		"with credentials and a role": {config: access.Config{Credentials: credentials, Anonymous: readers}, allowed: true},
	} {
		guard, err := auth.New(auth.Options{Config: c.config, AllowAnonymous: c.flag, EurekaAddr: "127.0.0.1:1", XDSAddr: "127.0.0.1:2"})
		if err != nil {
			t.Fatal(err)
		}
		if err := guard.CheckDNS(":53"); (err == nil) != c.allowed || guard.CheckDNS("127.0.0.1:53") != nil {
			t.Errorf("%s: %v", name, err)
		}
		if err := guard.Update(access.Config{Anonymous: &access.Anonymous{}}); err != nil || guard.CheckDNS(":53") == nil {
			t.Errorf("%s: still allowed after a reload took the role away (%v)", name, err)
		}
	}
}

func TestDNSConnectionsAreLimited(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	const limit = 3
	guard, err := auth.New(auth.Options{MaxConnections: limit, EurekaAddr: "127.0.0.1:1", XDSAddr: "127.0.0.1:2"})
	check(err)
	plain, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	defer plain.Close()
	go func() {
		for listener := guard.DNSListener(plain); ; {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = conn.Write([]byte{1}) // the client notices a failure
			defer conn.Close()
		}
	}()
	for i := range limit + 1 {
		conn, err := net.Dial("tcp", plain.Addr().String())
		check(err)
		defer conn.Close()
		check(conn.SetDeadline(time.Now().Add(time.Minute)))
		if _, err := conn.Read(make([]byte, 1)); errors.Is(err, io.EOF) != (i == limit) {
			t.Errorf("connection %d: %v", i+1, err)
		}
	}
}
