package auth

import (
	"crypto/x509"
	"regexp"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/auth/access"
)

// policy is a Config prepared for lookups. It is immutable: a reload makes a new one.
type policy struct {
	byName     map[string]*account
	byToken    map[digest]*account
	byIdentity map[string]*account
	// identityPatterns are tried in the order of the file, after the exact identities.
	identityPatterns []identityPattern
	anonymous        *account
	// open says that anonymous callers have every role because nothing says otherwise.
	open  bool
	hosts *regexp.Regexp
	// passwords is keyed by hash, so that what has been learned outlives a reload.
	passwords map[string]*password
}

// account is a credential, or all anonymous callers.
type account struct {
	name string
	grant
	passwords []*password
}

type identityPattern struct {
	*regexp.Regexp
	account *account
}

// newPolicy takes a valid config. Where mayOpen is false, anonymous callers get only what the config spells out.
func newPolicy(config access.Config, mayOpen bool, known map[string]*password) *policy {
	p := &policy{
		byName: map[string]*account{}, byToken: map[digest]*account{}, byIdentity: map[string]*account{},
		anonymous: &account{grant: newGrant(nil, nil)},
		hosts:     patterns(`.*`, lowerAll(config.AllowedHosts)...),
		passwords: map[string]*password{},
	}
	if config.Anonymous != nil {
		p.anonymous.grant = newGrant(config.Anonymous.Roles, config.Anonymous.Names)
	} else if mayOpen {
		p.anonymous.grant, p.open = newGrant(access.Roles, []string{"*"}), true
	}
	for _, credential := range config.Credentials {
		p.add(credential, known)
	}
	return p
}

func (p *policy) add(credential access.Credential, known map[string]*password) {
	a := &account{name: credential.Name, grant: newGrant(credential.Roles, credential.Names)}
	p.byName[a.name] = a
	for _, text := range credential.Hashes {
		hash, _ := access.ParseHash(text) // validated
		if hash.Bcrypt == nil {
			p.byToken[hash.Token] = a
			continue
		}
		if p.passwords[text] == nil {
			if p.passwords[text] = known[text]; known[text] == nil {
				p.passwords[text] = newPassword(hash.Bcrypt)
			}
		}
		a.passwords = append(a.passwords, p.passwords[text])
	}
	for _, identity := range credential.Certificates {
		if identity = access.FoldIdentity(identity); strings.Contains(identity, "*") {
			p.identityPatterns = append(p.identityPatterns, identityPattern{patterns(`.*`, identity), a})
		} else {
			p.byIdentity[identity] = a
		}
	}
}

func (p *policy) takesCertificates() bool { return len(p.byIdentity)+len(p.identityPatterns) > 0 }

// byCertificate returns the credential that a verified certificate stands for, or nil.
func (p *policy) byCertificate(leaf *x509.Certificate) *account {
	identities := identitiesOf(leaf)
	for _, identity := range identities {
		if a := p.byIdentity[identity]; a != nil {
			return a
		}
	}
	for _, pattern := range p.identityPatterns {
		for _, identity := range identities {
			if pattern.MatchString(identity) {
				return pattern.account
			}
		}
	}
	return nil
}

// identitiesOf leaves out a name of one kind that is spelled like another kind.
func identitiesOf(leaf *x509.Certificate) []string {
	var identities []string
	for _, uri := range leaf.URIs {
		if uri.Scheme != "" {
			identities = append(identities, uri.String())
		}
	}
	for _, name := range leaf.DNSNames {
		if !strings.ContainsAny(name, ":=") {
			identities = append(identities, strings.ToLower(name))
		}
	}
	if name := leaf.Subject.CommonName; name != "" {
		identities = append(identities, access.CommonNamePrefix+name)
	}
	return identities
}
