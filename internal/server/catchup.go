package server

import (
	"net/http"

	"github.com/rollcall-mesh/rollcall/registry/eureka"
)

// catchUpBefore runs catchUp for each allowed request whose answer may depend on what other nodes have taken.
func (n *node) catchUpBefore(catchUp func(*http.Request, eureka.Need) error) {
	authorize := n.eurekaOptions.Authorize
	n.eurekaOptions.Authorize = func(r *http.Request, need eureka.Need) (string, error) {
		actor, err := authorize(r, need)
		if err != nil || need.Action == eureka.Register || need.Action == eureka.Replicate ||
			need.Stored != nil && (need.Action == eureka.Renew || need.Action == eureka.Cancel) {
			return actor, err
		}
		if err := catchUp(r, need); err != nil || need.Action == eureka.Read {
			return actor, err
		}
		// An instance that has only now arrived may serve names that the caller has no right to.
		if entry := n.registry.Get(need.Key); entry != nil && entry.Instance != need.Stored {
			need.Stored = entry.Instance
			return authorize(r, need)
		}
		return actor, nil
	}
}
