package auth

import (
	"regexp"
	"slices"
	"strings"
)

// Role is a set of things that a caller may do.
type Role string

// The roles. Peer and Operate include Read.
const (
	// Read covers the registry, xDS, the dashboard and metrics.
	Read Role = "read"
	// Register covers an instance's own life, under the names granted with it.
	Register Role = "register"
	// Peer covers replication, and so any write to any instance.
	Peer Role = "peer"
	// Operate covers overrides, metadata edits and evictions of any instance, and the server's own affairs.
	Operate Role = "operate"
)

// Roles lists every role.
var Roles = []Role{Read, Register, Peer, Operate}

const anonymousName = "anonymous"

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
