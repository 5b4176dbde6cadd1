package follow

import (
	"context"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

// A follower hears no heartbeats, yet only a heartbeat shows that an instance whose address another app has registered
// is still there. So it reads them from the server's timestamps.

// maxChallengePolls bounds the requests that one poll makes for displaced instances.
const maxChallengePolls = 50

var fromServer = registry.Origin{Source: registry.FromMirror}

// noteSharedPorts spares the apps that share a port from being displaced whenever a follower starts.
func noteSharedPorts(reg *registry.Registry, list []codec.Decoded) {
	type place struct {
		ip           string
		port, secure registry.Port
	}
	placeOf := func(i *registry.Instance) place { return place{i.IPAddr, i.Port, i.SecurePort} }
	byPlace := map[place][]codec.Decoded{}
	for _, sent := range list {
		if at := placeOf(sent.Instance); len(byPlace[at]) < registry.MaxSharingApps {
			byPlace[at] = append(byPlace[at], sent)
		}
	}
	for _, sharers := range byPlace {
		for _, sent := range sharers {
			heard := earliestHeard(sent)
			for _, rival := range sharers {
				if rival.RegisteredAt.After(sent.RegisteredAt) && heard.After(rival.RegisteredAt) {
					reg.Challenge(sent.Instance.Key, rival.Instance.Key)
					reg.Renew(sent.Instance.Key, fromServer)
				}
			}
		}
	}
}

// earliestHeard allows for Java, whose timestamp is one duration ahead after a heartbeat.
func earliestHeard(sent codec.Decoded) time.Time {
	if onJava := sent.RenewedAt.Add(-registry.TimingOf(sent.Instance).Duration); onJava.After(sent.RegisteredAt) {
		return onJava
	}
	return sent.RenewedAt
}

// pollChallenged renews each displaced instance whose timestamp has moved since the last look.
// The server's lists are cached, but a single instance is not.
func (f *Follower) pollChallenged(ctx context.Context, server *client.Client) {
	ctx, cancel := context.WithTimeout(ctx, deltaTimeout)
	defer cancel()
	seen, polls := map[registry.Key]time.Time{}, 0
	for _, key := range f.copy.registry.Challenged() {
		before, known := f.renewals[key]
		if known {
			seen[key] = before
		}
		if polls++; polls > maxChallengePolls {
			continue
		}
		sent, err := server.Instance(ctx, key)
		if err != nil {
			continue // the next poll tries again
		}
		if seen[key] = sent.RenewedAt; known && sent.RenewedAt.After(before) {
			f.copy.registry.Renew(key, fromServer)
			delete(seen, key)
		}
	}
	f.renewals = seen
}
