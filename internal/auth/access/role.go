package access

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

// AnonymousName is the actor for callers without credentials.
const AnonymousName = "anonymous"
