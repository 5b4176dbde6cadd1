package importer

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/rollcall-mesh/rollcall/internal/auth/access"
)

var (
	bcryptHash = regexp.MustCompile(`^(\{bcrypt\})?\$2[abxy]?\$\d\d\$[./A-Za-z0-9]{53}$`)
	// encoded matches Spring Security's other hashes, and what Config Server and Jasypt encrypt.
	encoded = regexp.MustCompile(`^(\{.+\}|ENC\(.*\)$)`)
)

// credential returns Spring Security's one user as a list of credentials, with the keys behind it, or nil.
func (im *importer) credential() ([]access.Credential, []*key) {
	nameKey, passwordKey := im.general("spring.security.user.name"), im.general("spring.security.user.password")
	var enabled *key
	if passwordKey == nil {
		// These are Spring Boot 1's.
		nameKey, passwordKey, enabled = im.general("security.user.name"), im.general("security.user.password"), im.general("security.basic.enabled")
	}
	if im.is(enabled, false) {
		skip("security.basic.enabled switches passwords off", nameKey, passwordKey, enabled)
		return nil, nil
	}
	name, ok := im.text(nameKey)
	if nameKey == nil {
		name, ok = "user", true
	}
	hash := im.passwordHash(passwordKey)
	if !ok || hash == "" {
		skip("no credential was made, since the user's name or password could not be carried over", nameKey, passwordKey)
		return nil, nil
	}
	credentials := []access.Credential{{Name: name, Hashes: []string{hash}, Roles: access.Roles, Names: []string{"*"}}}
	access.Config{Credentials: credentials}.Validate(func(message string, path ...string) {
		if strings.Contains(strings.Join(path, "."), "hashes") {
			passwordKey.leave("the hash " + message)
		} else {
			skip("no credential was made, since its name "+message, nameKey, passwordKey)
		}
		credentials = nil
	})
	passwordKey.note("the user has every role, as in Eureka; give each team a narrower credential with rollcall credential")
	return credentials, usable(passwordKey, nameKey, enabled)
}

// passwordHash returns "" if there is none to be had.
func (im *importer) passwordHash(k *key) string {
	password, ok := im.untrimmed(k)
	plain, isPlain := strings.CutPrefix(password, "{noop}")
	switch trimmed := strings.TrimSpace(password); {
	case !ok:
	case bcryptHash.MatchString(trimmed):
		return trimmed
	case !isPlain && encoded.MatchString(trimmed):
		k.leave("it is encrypted, or hashed with something other than bcrypt; make an entry with rollcall credential --password")
	case strings.ContainsRune(plain, utf8.RuneError):
		k.leave("it is not UTF-8 text; make an entry with rollcall credential --password")
	default:
		hash, err := access.HashPassword(plain)
		if err != nil {
			k.leave(err.Error())
		}
		return hash
	}
	return ""
}
