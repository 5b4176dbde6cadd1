package auth_test

import (
	"testing"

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
