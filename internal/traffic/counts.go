package traffic

import (
	"encoding/json"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// Cause is why a call or an attempt failed.
type Cause uint8

// The causes. Unknown is all that a load report can say.
const (
	NoEndpoint Cause = iota
	Refused
	TimedOut
	Reset
	ProtocolError
	Overloaded
	Application
	Unknown
	causeCount
)

var causeNames = [causeCount]struct{ key, words string }{
	NoEndpoint:    {"no-endpoint", "no endpoint"},
	Refused:       {"refused", "refused"},
	TimedOut:      {"timed-out", "timed out"},
	Reset:         {"reset", "connection reset"},
	ProtocolError: {"protocol-error", "protocol error"},
	Overloaded:    {"overloaded", "over the proxy's limits"},
	Application:   {"application", "the application's own 5xx"},
	Unknown:       {"unknown", "cause not reported"},
}

// String is the cause in plain words.
func (c Cause) String() string { return causeNames[c].words }

// Key names the cause in JSON and in metrics.
func (c Cause) Key() string { return causeNames[c].key }

// Failures counts by Cause. In JSON it is an object with the Key of each cause that occurred.
type Failures [causeCount]uint64

// Total is the count over all causes.
func (f Failures) Total() (total uint64) {
	for _, n := range f {
		total += n
	}
	return total
}

func (f *Failures) add(other *Failures) {
	for cause, n := range other {
		f[cause] += n
	}
}

// ByProxy counts the failures that a caller with no proxy would not have had.
func (f Failures) ByProxy() uint64 { return f[ProtocolError] + f[Overloaded] }

// Main is the most frequent cause. It means nothing if Total is 0.
func (f Failures) Main() (main Cause) {
	for cause, n := range f {
		if n > f[main] {
			main = Cause(cause)
		}
	}
	return main
}

// MarshalJSON implements json.Marshaler.
func (f Failures) MarshalJSON() ([]byte, error) {
	byKey := map[string]uint64{}
	for cause, n := range f {
		if n > 0 {
			byKey[Cause(cause).Key()] = n
		}
	}
	return json.Marshal(byKey)
}

// UnmarshalJSON counts a cause that only a newer node knows as Unknown.
func (f *Failures) UnmarshalJSON(text []byte) error {
	var byKey map[string]uint64
	err := json.Unmarshal(text, &byKey)
	for cause := range Unknown {
		f[cause] = byKey[cause.Key()]
		delete(byKey, cause.Key())
	}
	f[Unknown] = 0
	for _, n := range byKey {
		f[Unknown] += n
	}
	return err
}

// Bounds are the upper ends of Latency's buckets.
var Bounds = snapshot.LatencyBounds

// Latency counts successful calls by the time until their answer began, so a long stream is not a slow call.
// The last bucket has those above all Bounds. Load reports have no latency, so Total may be below Counts.Succeeded.
type Latency [len(Bounds) + 1]uint64

// Total is the count over all buckets.
func (l Latency) Total() (total uint64) {
	for _, n := range l {
		total += n
	}
	return total
}

// Quantile interpolates within a bucket. It is 0 if there are no calls.
func (l Latency) Quantile(q float64) time.Duration {
	rank, lower := q*float64(l.Total()), time.Duration(0)
	for i, upper := range Bounds {
		n := float64(l[i])
		if rank <= n {
			return lower + time.Duration(rank/max(n, 1)*float64(upper-lower))
		}
		rank, lower = rank-n, upper
	}
	return lower
}

// Counts describe some calls. A call is what a caller saw, and is made of attempts, each on one instance.
type Counts struct {
	// Succeeded counts calls, and so also attempts. A 4xx is a success: the instance did its job.
	Succeeded uint64 `json:"succeeded"`
	// Failed counts calls, under the instance of the last attempt if there was one.
	Failed Failures `json:"failed,omitzero"`
	// FailedAttempts includes those that a retry hid from the caller.
	FailedAttempts Failures `json:"failedAttempts,omitzero"`
	Latency        Latency  `json:"latency,omitzero"`
	// Encrypted is how many of Succeeded went over TLS.
	Encrypted uint64 `json:"encrypted,omitempty"`
}

// Calls is the number that ended.
func (c Counts) Calls() uint64 { return c.Succeeded + c.Failed.Total() }

// Attempts is the number that ended.
func (c Counts) Attempts() uint64 { return c.Succeeded + c.FailedAttempts.Total() }

// Add adds other to c.
func (c *Counts) Add(other Counts) { c.add(&other) }

func (c *Counts) add(other *Counts) {
	c.Succeeded, c.Encrypted = c.Succeeded+other.Succeeded, c.Encrypted+other.Encrypted
	c.Failed.add(&other.Failed)
	c.FailedAttempts.add(&other.FailedAttempts)
	for i := range c.Latency {
		c.Latency[i] += other.Latency[i]
	}
}

// Sub takes other from c, and stops at zero.
func (c *Counts) Sub(other Counts) {
	take := func(from *uint64, n uint64) { *from -= min(*from, n) }
	take(&c.Succeeded, other.Succeeded)
	take(&c.Encrypted, other.Encrypted)
	for i := range c.Failed {
		take(&c.Failed[i], other.Failed[i])
		take(&c.FailedAttempts[i], other.FailedAttempts[i])
	}
	for i := range c.Latency {
		take(&c.Latency[i], other.Latency[i])
	}
}
