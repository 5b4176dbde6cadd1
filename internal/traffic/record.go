package traffic

import (
	"cmp"
	"hash/fnv"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
)

// Sender is the proxy that made a report.
type Sender struct {
	// Credential and Address are known. Node and Caller are its own word.
	Credential   string
	Address      netip.Addr
	Node, Caller string
}

func (s Sender) voice() voice {
	return voice{Proxy: hashOf(s.Credential, s.Address.String(), s.Node, s.Caller), Caller: hashOf(s.Caller)}
}

func hashOf(parts ...string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(strings.Join(parts, "\x00"))) // a hash takes everything
	return hash.Sum64()
}

// OnCounter passes on the growth of a snapshot.CountingLog with the name. Call it before serving.
func (t *Traffic) OnCounter(name string, grown func(from Sender, fields []string, by uint64)) {
	t.counters[name] = grown
}

// Record takes in a report.
func (t *Traffic) Record(from Sender, samples []snapshot.Sample) {
	from.Caller = cmp.Or(clip(from.Caller), Other)
	for i := range samples {
		sample := &samples[i]
		if grown := t.counters[sample.Name]; grown != nil && isPlausible(sample) {
			fields := strings.TrimSuffix(sample.Fields, snapshot.FieldSeparator)
			grown(from, strings.Split(strings.Clone(fields), snapshot.FieldSeparator), sample.Count)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.reports++
	t.scratch = slices.Grow(t.scratch, len(samples)) // so that pointers into it hold
	r := recorder{Traffic: t, from: from, now: time.Now(), testimonies: t.scratch}
	for i := range samples {
		if t.counters[samples[i].Name] == nil && !r.add(&samples[i]) {
			t.ignored++
		}
	}
	proxy := from.voice()
	for i := range r.testimonies {
		s := &r.testimonies[i]
		s.about.report = nil
		s.about.hear(proxy, &s.testimony, r.now)
	}
}

// RecordCaller notes calls to clusters, made within so long, that no report may have counted.
func (t *Traffic) RecordCaller(from Sender, clusters []string, within time.Duration) {
	from.Caller = cmp.Or(clip(from.Caller), Other)
	for _, cluster := range clusters {
		if target, known := t.opts.Mesh.Reported(snapshot.Outcome{Cluster: cluster}); known && within < Retention {
			t.history.note(target.Service, from, time.Now().Add(-within))
		}
	}
}

// clip makes a proxy's text safe to keep, and to use as a label's value.
func clip(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxNameBytes)], "?")
}

func isPlausible(sample *snapshot.Sample) bool {
	return sample.Count <= maxCount && slices.Max(sample.Buckets[:]) <= sample.Count
}

// recorder takes in the samples of one report, under the lock.
type recorder struct {
	*Traffic
	from        Sender
	now         time.Time
	testimonies []said
}

// said is what the report says of one instance.
type said struct {
	testimony
	about *instance
}

// add reports whether the sample made sense.
func (r *recorder) add(sample *snapshot.Sample) bool {
	outcome := snapshot.ParseOutcome(sample.Fields)
	target, i, known := r.find(outcome)
	if !known || !isPlausible(sample) {
		return false
	}
	counts, waited := measure(sample, outcome)
	if waited == 0 && counts == (Counts{}) {
		return true
	}
	s := r.service(target.Service)
	if i == nil {
		if i = s.instance(outcome.Endpoint, target); i != nil {
			target, i.found = i.Reported, r.now
		}
	}
	if target.TLS {
		counts.Encrypted = counts.Succeeded
	}
	if i != nil {
		i.add(r.now, &counts, waited)
		if i.report == nil {
			r.testimonies = append(r.testimonies, said{about: i})
			i.report = &r.testimonies[len(r.testimonies)-1].testimony
		}
		i.report.add(sample, &counts)
	}

	version := target.Version
	if s.versions[version] == nil && len(s.versions) >= maxVersions {
		version = Other
	}
	addTotal(s.versions, version, sample, &counts, r.now)
	if outcome.ViewPort != 0 && (s.viewPorts[outcome.ViewPort] != nil || len(s.viewPorts) < maxVersions) {
		addTotal(s.viewPorts, outcome.ViewPort, sample, &counts, r.now)
	}
	e := r.edge(s, version)
	if !e.last().Equal(r.now) {
		r.history.note(target.Service, r.from, r.now)
	}
	e.add(r.now, &counts, waited)
	e.succeeded += counts.Succeeded
	e.failed.add(&counts.Failed)
	return true
}

// findAgainAfter spares the catalog most lookups. Reports are older than this when they come.
const findAgainAfter = 2 * time.Second

// find returns the instance too if it has lately been found.
func (r *recorder) find(outcome snapshot.Outcome) (target catalog.Reported, i *instance, known bool) {
	if s := r.services[outcome.Cluster]; s != nil {
		if i = s.instances[outcome.Endpoint]; i != nil && r.now.Sub(i.found) < findAgainAfter {
			return i.Reported, i, true
		}
	}
	target, known = r.opts.Mesh.Reported(outcome)
	return target, nil, known
}

func (r *recorder) service(name string) *service {
	s := r.services[name]
	if s == nil {
		s = &service{map[edgeKey]*edge{}, map[netip.AddrPort]*instance{}, map[string]*total{}, map[uint16]*total{}}
		r.services[name] = s
	}
	return s
}

// instance remembers one that has left the catalog, since the reports of its last calls come after that.
func (s *service) instance(addr netip.AddrPort, target catalog.Reported) *instance {
	i := s.instances[addr]
	if target.Instance.ID == "" {
		return i
	}
	if i == nil || i.Instance != target.Instance {
		i = &instance{}
		s.instances[addr] = i
	}
	i.Reported = target
	return i
}

func (r *recorder) edge(s *service, version string) *edge {
	key := edgeKey{r.from.Caller, version}
	e := s.edges[key]
	if e == nil && !r.edges.hasRoom(r.from.Credential) {
		key.caller = Other
		e = s.edges[key]
	}
	if e == nil {
		e = &edge{credential: r.from.Credential}
		r.edges.take(e.credential)
		s.edges[key] = e
	}
	return e
}

func addTotal[K comparable](totals map[K]*total, key K, sample *snapshot.Sample, counts *Counts, now time.Time) {
	sum := totals[key]
	if sum == nil {
		sum = &total{}
		totals[key] = sum
	}
	sum.add(counts)
	if sum.last = now; counts.Succeeded > 0 {
		sum.latency += sample.Time
	}
}

// measure says what a sample adds to the counts, and to the time that attempts have waited for an answer.
func measure(sample *snapshot.Sample, outcome snapshot.Outcome) (counts Counts, waited time.Duration) {
	n := sample.Count
	cause, failed := causeOf(outcome)
	switch sample.Name {
	case snapshot.AttemptStat:
		if failed {
			counts.FailedAttempts[cause] = n
		} else {
			counts.Succeeded, counts.Latency = n, sample.Buckets
		}
		waited = untickedTime(sample)
	case snapshot.UnansweredStat:
		counts.FailedAttempts[cause] = n
	case snapshot.CallStat:
		if failed {
			counts.Failed[cause] = n
		}
	case snapshot.WaitingStat, snapshot.WaitingGRPCStat:
		waited = time.Duration(n) * snapshot.WaitTick
	case snapshot.ConnectionStat:
		if outcome.Flags == "" {
			counts.Succeeded = n
		} else {
			counts.Failed[cause], counts.FailedAttempts[cause] = n, n
		}
	case snapshot.LoadSuccess:
		counts.Succeeded = n
	case snapshot.LoadError:
		counts.Failed[Unknown], counts.FailedAttempts[Unknown] = n, n
	case snapshot.LoadInProgress:
		waited = time.Duration(n) * snapshot.ReportInterval
	}
	return counts, waited
}

// untickedTime leaves out the whole ticks of slow attempts, which were counted while they waited.
func untickedTime(sample *snapshot.Sample) time.Duration {
	var quick, lower time.Duration
	var slow uint64
	for i, n := range sample.Buckets {
		if lower >= snapshot.WaitTick {
			slow += n
			continue
		}
		quick, lower = quick+time.Duration(n)*(lower+Bounds[i])/2, Bounds[i]
	}
	if slow == 0 {
		return sample.Time
	}
	return quick + time.Duration(slow)*snapshot.WaitTick/2
}

// causeOf goes by Envoy's response flags before the status, which for a failure of Envoy's own is only a stand-in.
func causeOf(o snapshot.Outcome) (cause Cause, failed bool) {
	switch {
	case o.Status == http.StatusSwitchingProtocols: // however a WebSocket ends, the call succeeded
		return Unknown, false
	case o.Flags == "":
	case o.HasFlag("UH"):
		return NoEndpoint, true
	case o.HasFlag("UF", snapshot.NotConnectedFlag):
		return Refused, true
	case o.HasFlag("UPE", "DPE"):
		return ProtocolError, true
	case o.HasFlag("UO", "OM"):
		return Overloaded, true
	case o.HasFlag("UT"), o.HasFlag("SI") && o.Status != http.StatusOK:
		return TimedOut, true
	case o.HasFlag("UC", "UR", snapshot.NoResponseFlag):
		return Reset, true
	}
	switch codes.Code(o.GRPCStatus) {
	case codes.DeadlineExceeded:
		return TimedOut, true
	case codes.Unknown, codes.Unimplemented, codes.Internal, codes.Unavailable, codes.DataLoss: // those that stand for a 5xx
		return Application, true
	}
	if o.Status == 0 { // its caller gave up waiting
		return TimedOut, true
	}
	return Application, o.Status >= http.StatusInternalServerError
}
