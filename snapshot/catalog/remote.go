package catalog

import "github.com/rollcall-mesh/rollcall/snapshot"

// remoteMembers are a service's instances in other regions, kept as its own are.
type remoteMembers struct{ members, arrived, departed []*snapshot.Candidate }

// size counts the service's instances in every region.
func (s *service) size() int { return len(s.members) + len(s.remote.members) }
