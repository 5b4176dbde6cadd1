// Package access describes and validates the `access` section of the config file. Package auth enforces it.
package access

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Config is the `access` section of the config file.
type Config struct {
	Credentials  []Credential `yaml:"credentials" help:"Callers that prove who they are. Once there is one, callers without credentials get only what anonymous grants."`
	Anonymous    *Anonymous   `yaml:"anonymous,omitempty" help:"What callers without credentials may do."`
	AllowedHosts []string     `yaml:"allowed-hosts,omitempty" help:"Host names, such as eureka.example.com or *.example.com, by which browsers and local callers may reach this server without credentials."`
}

// Credential is one caller, or a group that shares a secret.
type Credential struct {
	Name         string   `yaml:"name" help:"The user name in Basic auth, and the actor in logs and events."`
	Hashes       []string `yaml:"hashes,omitempty" help:"Hashes of its tokens or passwords, from rollcall credential. List two while rotating."`
	Certificates []string `yaml:"certificates,omitempty" help:"Client certificate identities: a URI or DNS subject alternative name, or CN=name. * matches any text."`
	Roles        []Role   `yaml:"roles,flow" enum:"read,register,peer,operate" help:"What it may do."`
	Names        []string `yaml:"names,omitempty,flow" help:"The app and VIP names that the register role covers. * matches letters, digits, dots, dashes and underscores."`
}

// Anonymous is what callers without credentials may do.
type Anonymous struct {
	Roles []Role   `yaml:"roles,flow" enum:"read,register,peer,operate" help:"Their roles. An empty list refuses them."`
	Names []string `yaml:"names,omitempty,flow" help:"The app and VIP names that their register role covers. * matches letters, digits, dots, dashes and underscores."`
}

// CommonNamePrefix marks a certificate identity that is a subject's common name.
const CommonNamePrefix = "CN="

// A name has to survive the userinfo of a URL, which Java clients split at colons.
var credentialName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

var hostPattern = regexp.MustCompile(`^[A-Za-z0-9*_.-]+$`)

// reporter takes a fault and the keys and list indexes that lead to it.
type reporter func(message string, path ...string)

func (r reporter) under(prefix ...string) reporter {
	return func(message string, path ...string) { r(message, slices.Concat(prefix, path)...) }
}

// Validate reports every fault. No message quotes a hash, which might be a secret pasted by mistake.
func (c Config) Validate(report func(message string, path ...string)) {
	owners := map[string]string{}
	for i, credential := range c.Credentials {
		credential.validate(reporter(report).under("credentials", strconv.Itoa(i)), owners)
	}
	if c.Anonymous != nil {
		validateGrant(reporter(report).under("anonymous"), c.Anonymous.Roles, c.Anonymous.Names)
	}
	for i, host := range c.AllowedHosts {
		if !hostPattern.MatchString(host) {
			report("must be a host name with no scheme, port or path, such as eureka.example.com", "allowed-hosts", strconv.Itoa(i))
		}
	}
}

// Check is Validate with every fault in one error.
func (c Config) Check() error {
	var faults []error
	c.Validate(func(message string, path ...string) {
		faults = append(faults, fmt.Errorf("access.%s: %s", strings.Join(path, "."), message))
	})
	return errors.Join(faults...)
}

// validate records in owners whatever identifies the credential, since nothing may identify two.
func (c Credential) validate(report reporter, owners map[string]string) {
	claim := func(key string, path ...string) {
		if owner, taken := owners[key]; taken {
			report(fmt.Sprintf("already belongs to credential %q", owner), path...)
		}
		owners[key] = c.Name
	}
	if !credentialName.MatchString(c.Name) || c.Name == AnonymousName {
		report(`must be 1 to 64 letters, digits, dots, dashes or underscores, and not "anonymous"`, "name")
	}
	claim("name "+c.Name, "name")
	if len(c.Hashes)+len(c.Certificates) == 0 {
		report("needs hashes or certificates; `rollcall credential` prints an entry")
	}
	for i, text := range c.Hashes {
		if hash, err := ParseHash(text); err != nil {
			report(err.Error(), "hashes", strconv.Itoa(i))
		} else if hash.Bcrypt == nil {
			claim("token "+string(hash.Token[:]), "hashes", strconv.Itoa(i))
		}
	}
	for i, identity := range c.Certificates {
		if identity == "" || identity == CommonNamePrefix {
			report("must be a URI, a DNS name or CN=name", "certificates", strconv.Itoa(i))
		}
		claim("certificate "+FoldIdentity(identity), "certificates", strconv.Itoa(i))
	}
	if len(c.Roles) == 0 {
		report("needs at least one role", "roles")
	}
	validateGrant(report, c.Roles, c.Names)
}

func validateGrant(report reporter, roles []Role, names []string) {
	for i, role := range roles {
		if !slices.Contains(Roles, role) {
			report("must be read, register, peer or operate", "roles", strconv.Itoa(i))
		}
	}
	// Names are never implied, so a file cut short cannot widen them.
	switch registers := slices.Contains(roles, Register); {
	case registers && len(names) == 0:
		report(`the register role needs names, such as [cart, "cart-*"], or ["*"] for any`, "names")
	case !registers && len(names) > 0:
		report("names limit only the register role, which is not listed", "names")
	}
	for i, name := range names {
		if name == "" || strings.ContainsAny(name, ",:") || name != strings.TrimSpace(name) {
			report("must be one app or VIP name, with no comma, port or surrounding space", "names", strconv.Itoa(i))
		}
	}
}

// FoldIdentity lower-cases DNS names, the one kind of certificate identity in which case means nothing.
func FoldIdentity(identity string) string {
	if strings.ContainsAny(identity, ":=") {
		return identity
	}
	return strings.ToLower(identity)
}
