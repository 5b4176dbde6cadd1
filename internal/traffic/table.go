package traffic

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

// Groupings lists the values of Query.By.
var Groupings = []Grouping{ByService, ByCaller, ByVersion, ByInstance}

// ParseQuery reads the arguments of GET traffic.
func ParseQuery(values url.Values) Query {
	return Query{Grouping(values.Get("by")), values.Get("service"), values.Get("caller")}
}

// Values reverses ParseQuery.
func (q Query) Values() url.Values {
	return url.Values{"by": {string(q.By)}, "service": {q.Service}, "caller": {q.Caller}}
}

func (q Query) checked() (Query, error) {
	q = Query{cmp.Or(Grouping(strings.ToLower(string(q.By))), ByService), strings.ToLower(q.Service), strings.ToLower(q.Caller)}
	switch {
	case !slices.Contains(Groupings, q.By):
		return q, jsonapi.BadRequest("by must be one of %v, not %.100q", Groupings, q.By)
	case q.By == ByInstance && q.Service == "":
		return q, jsonapi.BadRequest("traffic by instance needs a service")
	case q.By == ByInstance && q.Caller != "":
		return q, jsonapi.BadRequest("traffic by instance is not kept for each caller")
	}
	return q, nil
}

type rowKey struct {
	Service  string `json:"service"`
	Caller   string `json:"caller,omitempty"`
	Version  string `json:"version,omitempty"`
	Instance string `json:"instance,omitempty"`
	Address  string `json:"address,omitempty"`
}

type nodeRow struct {
	rowKey
	reading
}

type nodeTable struct {
	Rows    []nodeRow `json:"rows"`
	Proxies Coverage  `json:"proxies"`
}

// readings adds up by row.
type readings map[rowKey]*reading

func (all readings) merge(key rowKey, r reading) {
	if known := all[key]; known != nil {
		known.merge(r)
	} else if r.Reports > 0 {
		all[key] = new(r)
	}
}

func (t *Traffic) localTable(_ context.Context, values url.Values) (nodeTable, error) {
	q, all := ParseQuery(values), readings{}
	t.mu.Lock()
	now := time.Now()
	for name, s := range t.services {
		if q.Service == "" || q.Service == name {
			s.read(name, q, now, all)
		}
	}
	t.mu.Unlock()
	table := nodeTable{Rows: make([]nodeRow, 0, len(all)), Proxies: t.opts.Coverage()}
	for key, r := range all {
		table.Rows = append(table.Rows, nodeRow{key, *r})
	}
	return table, nil
}

func (s *service) read(name string, q Query, now time.Time, into readings) {
	if q.By == ByInstance {
		for addr, i := range s.instances {
			into.merge(rowKey{Service: name, Version: i.Version, Instance: i.Instance.ID, Address: addr.String()}, i.read(now))
		}
		return
	}
	for key, e := range s.edges {
		if q.Caller != "" && q.Caller != key.caller {
			continue
		}
		row := rowKey{Service: name}
		switch q.By {
		case ByCaller:
			row.Caller = key.caller
		case ByVersion:
			row.Version = key.version
		}
		into.merge(row, e.read(now))
	}
}

// Table implements Reader.
func (t *Traffic) Table(ctx context.Context, q Query) (Table, error) {
	q, err := q.checked()
	if err != nil {
		return Table{}, err
	}
	nodes, unanswered, err := t.askTable(ctx, q.Values())
	table, all := Table{By: q.By, Unanswered: unanswered}, readings{}
	for _, node := range nodes {
		table.Proxies.add(node.Proxies)
		for _, row := range node.Rows {
			all.merge(row.rowKey, row.reading)
		}
	}
	table.Rows = make([]Row, 0, len(all))
	for key, r := range all {
		row := newRow(q.By, key, r)
		// A service's row must not be OK while its health says that a version or an instance is not.
		if health, reason := t.Trouble(key.Service); q.By == ByService && q.Caller == "" && row.Health == OK && health != "" {
			row.Health, row.Trouble = Degraded, reason
		}
		table.Rows = append(table.Rows, row)
	}
	if q.By == ByInstance {
		table.Rows = t.withSuspects(q.Service, table.Rows)
	} else if q.By != ByVersion {
		table.Refusals = t.latestRefusals(ctx, q)
		markRefused(table.Rows, table.Refusals)
	}
	slices.SortFunc(table.Rows, func(a, b Row) int {
		return cmp.Or(b.Health.rank()-a.Health.rank(), cmp.Compare(a.Service, b.Service), cmp.Compare(a.Caller, b.Caller),
			cmp.Compare(a.Version, b.Version), cmp.Compare(a.Instance, b.Instance), cmp.Compare(a.Address, b.Address))
	})
	return table, err
}

// withSuspects adds a row for a suspect that has had no call lately, as one that is avoided soon has not.
func (t *Traffic) withSuspects(service string, rows []Row) []Row {
	byID := map[string][]int{}
	for i, row := range rows {
		byID[row.Instance] = append(byID[row.Instance], i)
	}
	for _, suspect := range t.opts.Mesh.Suspects() {
		if suspect.Service != service {
			continue
		}
		found := byID[suspect.Instance.ID]
		if found == nil {
			found, rows = []int{len(rows)}, append(rows, Row{Service: service, Version: suspect.Version, Instance: suspect.Instance.ID, Health: OK})
		}
		for _, i := range found {
			if rows[i].Suspect = suspect.Suspicion.Reason(); rows[i].Health == OK {
				rows[i].Health = Degraded
			}
		}
	}
	return rows
}

func (c *Coverage) add(other Coverage) {
	c.Reporting += other.Reporting
	c.NotReporting += other.NotReporting
}

func (h Health) rank() int { return slices.Index([]Health{OK, Degraded, Failing}, h) }

// The shares of failures, and the counts, from which calls are not OK.
const (
	degradedShare, degradedFailures = 0.05, 2
	failingShare, failingFailures   = 0.5, 5
)

func newRow(by Grouping, key rowKey, r *reading) Row {
	row := Row{Service: key.Service, Caller: key.Caller, Version: key.Version, Instance: key.Instance, Address: key.Address, Counts: r.Counts}
	row.Failed = r.failedCalls()
	failures, noun := row.Failed, "call"
	if by == ByVersion || by == ByInstance {
		failures, noun = r.failedTries(), "attempt"
	}
	failed, span := failures.Total(), r.span()
	ended := r.Succeeded + failed
	row.Rate, row.Errors = float64(ended)/span.Seconds(), float64(failed)/float64(max(ended, 1))
	row.P50, row.P95, row.P99 = millis(r.Latency.Quantile(0.5)), millis(r.Latency.Quantile(0.95)), millis(r.Latency.Quantile(0.99))
	row.InProgress = math.Round(10*float64(r.Waited)/float64(span)) / 10

	switch {
	case row.Errors >= failingShare && failed >= failingFailures:
		row.Health = Failing
	case row.Errors >= failingShare, row.Errors >= degradedShare && failed >= degradedFailures:
		row.Health = Degraded
	case ended == 0:
		row.Health, row.Trouble = Degraded, "no "+noun+" has ended"
	default:
		row.Health = OK
	}
	if failed > 0 {
		row.Trouble = words.Share(int(failed), int(ended), noun) + " failed: " + failures.inWords()
	} else if hidden := r.FailedAttempts.Total(); hidden > 0 {
		row.Trouble = "retries hid " + words.Plural(int(hidden), "failed attempt") + ": " + r.FailedAttempts.inWords()
	}
	return row
}

// failedTries is FailedAttempts, and the calls that failed before they could make one.
func (c *Counts) failedTries() Failures {
	tries := c.FailedAttempts
	if tries[NoEndpoint] = c.Failed[NoEndpoint]; tries.Total() < c.Failed.Total() {
		return c.Failed
	}
	return tries
}

// failedCalls corrects Failed by the attempts. An inbound sidecar's 503 for an application that is down looks like
// the application's own by the time that the call ends.
func (c *Counts) failedCalls() Failures {
	calls, attempts := c.Failed, c.FailedAttempts
	for _, cause := range []Cause{Reset, Refused} {
		moved := min(calls[Application]-min(calls[Application], attempts[Application]), attempts[cause]-min(attempts[cause], calls[cause]))
		calls[Application], calls[cause] = calls[Application]-moved, calls[cause]+moved
	}
	return calls
}

func millis(d time.Duration) float64 { return math.Ceil(float64(d)/float64(10*time.Microsecond)) / 100 }

// inWords names the causes, most frequent first, with their counts if there are several.
func (f Failures) inWords() string {
	if main := f.Main(); f[main] == f.Total() {
		return main.String()
	}
	var parts []string
	for f.Total() > 0 {
		main := f.Main()
		parts, f[main] = append(parts, fmt.Sprintf("%s (%d)", main, f[main])), 0
	}
	return strings.Join(parts, ", ")
}
