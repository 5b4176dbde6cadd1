package etcd

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
)

const (
	// reportInterval is how often a node writes its report. An eviction waits for up to two of them.
	reportInterval = 500 * time.Millisecond
	// overdue is the age of a node's latest report at which it is asked directly.
	overdue = 3 * reportInterval
	// maxSilence is how long etcd or a node may go unheard before this one carries on without it.
	maxSilence = 3 * time.Second
	// forgetAfter is how long a node that nobody can reach stays listed.
	forgetAfter = time.Minute
	// maxMarks lets a report be dated that is half a minute old.
	maxMarks = 64
)

// roster knows how far each node's heartbeats are accounted for, and so whether a lease may expire.
// All its times are this node's own. Its lock is taken under the registry's.
type roster struct {
	mu      sync.Mutex
	members map[string]*member
	// marks are this node's latest reports, oldest first.
	marks []mark
	// current is a time before which every write to etcd has been applied here.
	current time.Time
	// steadySince is when etcd last came within reach. Nobody's silence before that means anything.
	steadySince time.Time
	// missedUntil is the latest time at which a node may have taken a heartbeat that this one will never learn of.
	missedUntil time.Time
}

// mark says that whoever has seen a revision did so after a time.
type mark struct {
	revision int64
	after    time.Time
}

type member struct {
	Identity
	revision int64
	// covered is a time before which all its heartbeats are known here.
	covered time.Time
	// lastContact is when it was last heard, by either route; lastReport, through etcd.
	lastContact, lastReport time.Time
	asking                  bool
	// lost is set while it neither reports nor answers.
	lost bool
}

func newRoster() *roster { return &roster{members: map[string]*member{}} }

// mayExpire allows an expiry once every node has accounted for a whole duration of silence, and lately.
func (r *roster) mayExpire(entry *registry.Entry, silentFor time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	horizon := r.current
	for _, m := range r.members {
		if !m.lost && m.covered.Before(horizon) {
			horizon = m.covered
		}
	}
	lag := time.Since(horizon)
	return lag < maxSilence && min(silentFor, time.Since(r.missedUntil))-lag >= registry.TimingOf(entry.Instance).Duration
}

// loaded starts again from a read that began at a given time. Reports that came before it have been overwritten.
// An etcd that has lost writes may not know of every node yet.
func (r *roster) loaded(began time.Time, lostWrites bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if !lostWrites {
		clear(r.members)
	}
	r.marks, r.current, r.steadySince, r.missedUntil = nil, began, now, now
}

// mark records the revision of this node's own report.
func (r *roster) mark(revision int64, sent time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.marks = append(r.marks[max(0, len(r.marks)+1-maxMarks):], mark{revision, sent})
}

// echoed records that a report which was sent at a given time has come back through the watch.
func (r *roster) echoed(sent time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.current) > overdue {
		r.steadySince = time.Now()
	}
	r.current = sent
}

func (r *roster) syncedAt() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current
}

// reported must follow the renewal of the report's leases. It says whether the report is known to be recent.
func (r *roster) reported(id string, rep report, revision int64) (recent bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if rep.Left {
		delete(r.members, id)
		return false
	}
	m := r.members[id]
	if m == nil {
		m = &member{covered: r.current}
		r.members[id] = m
	}
	now := time.Now()
	m.Identity, m.revision, m.lastContact, m.lastReport, m.lost = rep.Identity, revision, now, now, false
	for _, mark := range slices.Backward(r.marks) {
		if mark.revision <= rep.Seen {
			m.covered = wait.Later(m.covered, mark.after)
			return time.Since(mark.after) < overdue
		}
	}
	return false
}

// removed is for a report that has been deleted.
func (r *roster) removed(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m := r.members[id]; m != nil && !m.lost {
		r.missedUntil = time.Now()
	}
	delete(r.members, id)
}

// question is a direct request to a node for the heartbeats that it has taken since a time.
type question struct {
	Identity
	member      *member
	since, sent time.Time
}

// questions returns one for each node whose reports are overdue, unless one is on its way. Each must be settled.
func (r *roster) questions() []question {
	r.mu.Lock()
	defer r.mu.Unlock()
	var questions []question
	for _, m := range r.members {
		if !m.asking && time.Since(m.covered) > overdue {
			m.asking = true
			questions = append(questions, question{m.Identity, m, m.covered, time.Now()})
		}
	}
	return questions
}

// settle must follow the renewal of the answer's leases. It reports whether the node has just been lost.
func (r *roster) settle(q question, answered bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := q.member
	m.asking = false
	if answered {
		m.covered, m.lastContact, m.lost = wait.Later(m.covered, q.sent), time.Now(), false
		return false
	}
	silentSince := wait.Later(m.lastContact, r.steadySince)
	if m.lost || time.Since(silentSince) < maxSilence || time.Since(r.current) > overdue {
		return false
	}
	m.lost, r.missedUntil = true, wait.Later(r.missedUntil, silentSince.Add(reportInterval))
	return true
}

// forget drops the nodes that have long been lost, and returns them.
func (r *roster) forget() map[string]member {
	r.mu.Lock()
	defer r.mu.Unlock()
	gone := map[string]member{}
	for id, m := range r.members {
		if m.lost && time.Since(wait.Later(m.lastContact, r.steadySince)) > forgetAfter {
			gone[id] = *m
			delete(r.members, id)
		}
	}
	return gone
}

// Member is another node of the fleet.
type Member struct {
	Identity
	// Problem is empty while its reports arrive.
	Problem     string
	LastContact time.Time
}

// list leaves out nodes that have been started again at the same URL, this one included.
func (r *roster) list(ownURL string) []Member {
	r.mu.Lock()
	defer r.mu.Unlock()
	newest := map[string]*member{}
	for _, m := range r.members {
		if other := newest[m.URL]; other == nil || other.revision < m.revision {
			newest[m.URL] = m
		}
	}
	delete(newest, ownURL)
	var list []Member
	for _, m := range newest {
		listed := Member{Identity: m.Identity, LastContact: m.lastContact}
		switch {
		case time.Since(m.lastContact) > maxSilence:
			listed.Problem = "it neither reports through etcd nor answers at its URL"
		case r.current.Sub(m.lastReport) > maxSilence:
			listed.Problem = "it is running, but cut off from etcd"
		}
		list = append(list, listed)
	}
	slices.SortFunc(list, func(a, b Member) int { return cmp.Compare(a.URL, b.URL) })
	return list
}
