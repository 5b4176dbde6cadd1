package xds

import (
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// inbox carries changes from the source to the goroutine that sends for a stream. It never blocks the source, and
// holds each resource once however far the stream falls behind.
type inbox struct {
	mu      sync.Mutex
	named   []notice
	members map[snapshot.Ref]time.Time
	// woken says that something has happened since the last take, and sending that such a goroutine runs.
	woken, sending bool

	// taken is the sender's, and becomes named again so that a push allocates no list.
	taken []notice
}

type notice struct {
	*watch
	at time.Time
}

// Changed implements snapshot.Watcher for a resource that is asked for by name.
func (w *watch) Changed(_ string, at time.Time) {
	in := &w.sub.stream.inbox
	in.mu.Lock()
	defer w.sub.stream.unlockAndWake()
	if !w.inInbox {
		w.inInbox = true
		in.named = append(in.named, notice{w, at})
	}
}

// Changed implements snapshot.Watcher for the wildcard.
func (s *subscription) Changed(name string, at time.Time) {
	in := &s.stream.inbox
	in.mu.Lock()
	defer s.stream.unlockAndWake()
	if _, waiting := in.members[s.ref(name)]; !waiting {
		put(&in.members, s.ref(name), at)
	}
}

// wake makes the stream look for due responses again.
func (st *stream) wake() {
	st.inbox.mu.Lock()
	st.unlockAndWake()
}

func (st *stream) unlockAndWake() {
	in := &st.inbox
	wasSending := in.sending
	in.woken, in.sending = true, true
	in.mu.Unlock()
	if !wasSending {
		st.server.senders.add(st)
	}
}

// keepSending reports whether the stream was woken again meanwhile. If not, the next wake starts a goroutine.
func (in *inbox) keepSending() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.sending = in.woken
	return in.sending
}

// takeChanges marks the watches of what has changed. The caller holds the proxy's lock.
func (st *stream) takeChanges() {
	in := &st.inbox
	in.mu.Lock()
	members := in.members
	in.named, in.taken, in.members, in.woken = in.taken, in.named, nil, false
	for _, n := range in.taken {
		n.inInbox = false
	}
	in.mu.Unlock()

	for _, n := range in.taken {
		n.sub.noteChange(n.watch, n.at)
	}
	in.taken = emptied(in.taken)
	for ref, at := range members {
		sub := st.subs[ref.Type]
		sub.noteChange(sub.find(ref.Name), at)
	}
}
