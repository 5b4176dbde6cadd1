package eureka

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/lists"
)

// Regions are the other regions whose instances clients may be given.
type Regions struct {
	// Own is this region's name. It may be empty.
	Own string
	// Remote is in order of name.
	Remote []RemoteRegion
	// Fallback gives them to clients that name no region.
	Fallback bool
}

// RemoteRegion is the copy of one region. As on Eureka, reads of one app or instance ignore Includes.
type RemoteRegion struct {
	Name string
	lists.Part
}

const (
	// maxUnions bounds the different sets of regions that clients may be asking for at once. Each takes memory.
	maxUnions = 16
	// unionLife is how long the lists of a set are kept after their last read.
	unionLife = 2 * lists.Retention
)

var errTooManyUnions = &Refusal{Status: http.StatusServiceUnavailable,
	Message: fmt.Sprintf("clients are asking for %d different sets of regions, which is the limit", maxUnions)}

// unions holds the lists of each set of regions that is in use, by their names.
type unions struct {
	mu     sync.Mutex
	byName map[string]*keptUnion
}

type keptUnion struct {
	// lists makes the union at its first call, so that a large one holds up no reader of another.
	lists  func() *lists.Union
	expiry *time.Timer
}

func (u *unions) of(own *lists.Cache, regions []RemoteRegion) (*lists.Cache, error) {
	if len(regions) == 0 {
		return own, nil
	}
	name, parts := "", make([]lists.Part, len(regions))
	for i, region := range regions {
		name, parts[i] = name+region.Name+",", region.Part
	}
	kept := u.keep(name, func() *lists.Union { return lists.NewUnion(own, parts...) })
	if kept == nil {
		return nil, errTooManyUnions
	}
	return kept.lists().Cache, nil
}

func (u *unions) keep(name string, build func() *lists.Union) *keptUnion {
	u.mu.Lock()
	defer u.mu.Unlock()
	old := u.byName[name]
	if old != nil && old.expiry.Stop() {
		old.expiry.Reset(unionLife)
		return old
	}
	if old == nil && len(u.byName) >= maxUnions {
		return nil
	}
	kept := &keptUnion{lists: sync.OnceValue(build)}
	kept.expiry = time.AfterFunc(unionLife, func() {
		kept.lists().Close()
		u.mu.Lock()
		defer u.mu.Unlock()
		if u.byName[name] == kept {
			delete(u.byName, name)
		}
	})
	if u.byName == nil {
		u.byName = map[string]*keptUnion{}
	}
	u.byName[name] = kept
	return kept
}

// listsFor returns the lists that answer a full fetch or a delta. Unknown regions are ignored, as on Eureka.
func (h *Handler) listsFor(r *http.Request) (*lists.Cache, error) {
	if len(h.opts.Regions.Remote) == 0 {
		return h.opts.Lists, nil
	}
	asked := r.URL.Query().Get("regions")
	if asked == "" {
		return h.unions.of(h.opts.Lists, h.fallbackFor(r))
	}
	names := strings.Split(strings.ToLower(asked), ",")
	return h.unions.of(h.opts.Lists, slices.DeleteFunc(slices.Clone(h.opts.Regions.Remote), func(region RemoteRegion) bool {
		return !slices.Contains(names, region.Name)
	}))
}

// fallbackFor returns the regions that a caller gets without naming any. A Java server that follows this region gets
// none: it would take its own instances back as ours, and go on listing them after they had gone.
func (h *Handler) fallbackFor(r *http.Request) []RemoteRegion {
	if !h.opts.Regions.Fallback || r.Header.Get("DiscoveryIdentity-Name") == "DefaultServer" {
		return nil
	}
	return h.opts.Regions.Remote
}

// appAnywhere lists an app's instances in the first region that has any, starting with this one.
func (h *Handler) appAnywhere(r *http.Request, app string) *lists.Reply {
	reply := h.opts.Lists.App(app)
	for _, region := range h.fallbackFor(r) {
		if reply == nil {
			reply = region.App(app)
		}
	}
	return reply
}

// remoteInstance looks in every region whatever Fallback says, as Eureka does.
func (h *Handler) remoteInstance(key registry.Key) *registry.Entry {
	for _, region := range h.opts.Regions.Remote {
		if entry := region.Get(key); entry != nil {
			return entry
		}
	}
	return nil
}

// isFollower reports whether a request is that of a Rollcall server in another region.
func isFollower(r *http.Request) bool { return r.Header.Get(lists.SinceHeader) != "" }

// answerFollower lists this region alone, so regions that follow each other do not loop.
func (h *Handler) answerFollower(w http.ResponseWriter, r *http.Request, list func() (*lists.Reply, lists.Position)) error {
	complete := h.opts.Gate.State() == readiness.Synced
	if err := h.ready(w); err != nil {
		return err
	}
	reply, position := list()
	position.Complete = complete
	position.Tell(w.Header())
	w.Header().Set(lists.RegionHeader, h.opts.Regions.Own)
	sendList(w, r, reply)
	return nil
}
