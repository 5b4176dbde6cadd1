package access

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
)

// passwordHash has the shape of a bcrypt hash of cost 4.
var passwordHash = "$2a$04$" + strings.Repeat("a", 53)

func tokenHash(token string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(token))) }

func withToken(name string, role Role, names ...string) Credential {
	return Credential{Name: name, Hashes: []string{tokenHash(name)}, Roles: []Role{role}, Names: names}
}

func credentialsOf(credentials ...Credential) Config { return Config{Credentials: credentials} }

func TestValidateNamesTheFault(t *testing.T) {
	edited := func(edit func(*Credential)) Config {
		credential := withToken("cart", Register, "cart")
		edit(&credential)
		return credentialsOf(credential)
	}
	hashed := func(hash string) Config { return edited(func(c *Credential) { c.Hashes = []string{hash} }) }
	sharing := withToken("cart", Read)
	sharing.Name = "other"
	for want, config := range map[string]Config{
		"credentials.0.hashes.0: is not a sha256":          hashed("hunter2"),
		"credentials.0.hashes.0: is not a sha256: or":      hashed(passwordHash[:59]),
		"hashes.0: is the hash of an empty token":          hashed(tokenHash("")),
		"hashes.0: has a bcrypt cost of 31":                hashed(strings.Replace(passwordHash, "$04$", "$31$", 1)),
		"credentials.0: needs hashes or certificates":      edited(func(c *Credential) { c.Hashes = nil }),
		"credentials.0.name: must be":                      edited(func(c *Credential) { c.Name = "a:b" }),
		"credentials.0.name: must be 1":                    edited(func(c *Credential) { c.Name = "anonymous" }),
		"credentials.0.roles: needs at least one":          edited(func(c *Credential) { c.Roles = nil }),
		"credentials.0.roles.1: must be read":              edited(func(c *Credential) { c.Roles = append(c.Roles, "admin") }),
		"credentials.0.names: the register role needs":     edited(func(c *Credential) { c.Names = nil }),
		"credentials.0.names: names limit only":            edited(func(c *Credential) { c.Roles = []Role{Operate} }),
		"credentials.0.names.0: must be one app":           edited(func(c *Credential) { c.Names = []string{"a,b"} }),
		"credentials.0.certificates.0: must be a URI":      edited(func(c *Credential) { c.Certificates = []string{""} }),
		"certificates.1: already belongs":                  edited(func(c *Credential) { c.Certificates = []string{"a.test", "A.test"} }),
		`credentials.1.name: already belongs`:              credentialsOf(withToken("cart", Read), withToken("cart", Peer)),
		`credentials.1.hashes.0: already belongs to crede`: credentialsOf(withToken("cart", Read), sharing),
		"anonymous.names: the register role needs":         {Anonymous: &Anonymous{Roles: []Role{Register}}},
		"allowed-hosts.0: must be a host name":             {AllowedHosts: []string{"http://eureka:8761"}},
	} {
		err := config.Check()
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q and no secret", err, want)
		}
	}
}

func TestHashPasswordRefusesWhatBcryptWouldMisread(t *testing.T) {
	for _, password := range []string{"", strings.Repeat("x", 73), "a\x00b", "two\nlines"} {
		if _, err := HashPassword(password); err == nil {
			t.Errorf("hashed %q", password)
		}
	}
}
