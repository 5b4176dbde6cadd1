// Package auth decides who a caller is and what it may do, on the Eureka port and on xDS.
package auth

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/auth/access"
)

// Role is what a route requires of its callers.
type Role = access.Role

// The roles, as package access describes them.
const (
	Read     = access.Read
	Register = access.Register
	Peer     = access.Peer
	Operate  = access.Operate
)

// grant is what a credential, or anonymous callers, may do.
type grant struct {
	roles []Role
	// names is nil where any name is covered.
	names *regexp.Regexp
}

func newGrant(roles []Role, names []string) grant {
	g := grant{roles: slices.Clone(roles)}
	if slices.Contains(roles, Peer) || slices.Contains(roles, Operate) {
		g.roles = append(g.roles, Read)
	}
	if !slices.Contains(names, "*") {
		// A star stops at the characters that could make a name mean another: ports, paths, wildcards, Unicode folds.
		g.names = patterns(`[a-z0-9._-]*`, lowerAll(names)...)
	}
	return g
}

func (g grant) has(role Role) bool { return slices.Contains(g.roles, role) }

// covers takes a lower-case app or VIP name.
func (g grant) covers(name string) bool { return g.names == nil || g.names.MatchString(name) }

// patterns matches any of the globs in full, with each * standing for the expression star.
func patterns(star string, globs ...string) *regexp.Regexp {
	alternatives := []string{`[^\s\S]`} // so that no globs match nothing
	for _, glob := range globs {
		alternatives = append(alternatives, strings.ReplaceAll(regexp.QuoteMeta(glob), `\*`, star))
	}
	return regexp.MustCompile(`^(?:` + strings.Join(alternatives, "|") + `)$`)
}

func lowerAll(names []string) []string {
	lower := make([]string, len(names))
	for i, name := range names {
		lower[i] = strings.ToLower(name)
	}
	return lower
}
