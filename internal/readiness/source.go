package readiness

import "time"

// Source is one backend's report to a Gate. Its methods must not be called under the registry's lock.
type Source struct {
	gate *Gate
	// loading is what the source waits for. It is empty once the source has reported.
	loading string
	doubt   Doubt
	// recorded is what Doubt.Record was last told.
	recorded *bool
}

// Doubt describes a copy of the registry that may be incomplete. The zero Doubt leaves it to the other sources.
type Doubt struct {
	// Reason says why instances may be missing.
	Reason string
	// Partial says that some surely are, so that even a node on loopback warms up.
	Partial bool
	// Record, if set, is told whether the copy is taken for complete: at once, and before each change shows.
	Record func(complete bool)
	// Unreachable, if set, reports whether the node cannot learn of instances just now, which pauses the warm-up.
	Unreachable func() bool
}

// AddSource closes the gate until the source reports. Refused callers are told what it is waiting for.
func (g *Gate) AddSource(waitingFor string) *Source {
	s := &Source{gate: g, loading: waitingFor}
	g.update(func() { g.sources, g.timer.started = append(g.sources, s), time.Now() })
	return s
}

// Loading changes what a source that has yet to report is waiting for.
func (s *Source) Loading(waitingFor string) { s.gate.update(func() { s.loading = waitingFor }) }

// Synced reports that the node has the complete registry. It ends a warm-up.
func (s *Source) Synced() {
	s.gate.update(func() { s.loading, s.gate.synced = "", true })
}

// Unconfirmed reports that the source has loaded all that it can, which may not be everything.
func (s *Source) Unconfirmed(doubt Doubt) {
	s.gate.update(func() { s.loading, s.doubt = "", doubt })
}

func (s *Source) record(complete bool) {
	if s.doubt.Record != nil && (s.recorded == nil || *s.recorded != complete) {
		s.recorded = &complete
		s.doubt.Record(complete)
	}
}

// doubt says why the node must warm up, or is empty.
func (g *Gate) doubt() string {
	if g.confirmed() {
		return ""
	}
	for _, s := range g.sources {
		switch {
		case s.doubt.Reason == "":
		case s.doubt.Partial || !g.Loopback:
			return s.doubt.Reason
		default:
			return g.evidence
		}
	}
	return ""
}

// canHear reports whether a running instance would reach the registry just now. It cannot before the source of
// the registry has loaded, and another that is loading beside it makes no difference.
func (g *Gate) canHear() bool {
	g.updating.Lock()
	defer g.updating.Unlock()
	for _, s := range g.sources {
		if s.doubt.Reason != "" {
			return s.doubt.Unreachable == nil || !s.doubt.Unreachable()
		}
	}
	return false
}
