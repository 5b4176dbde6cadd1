// Package traffic takes in what proxies report of their calls, and answers for the whole cluster: who calls whom, how
// often, how fast, and what fails.
package traffic

import (
	"context"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

// Reader answers for all nodes. An answer lists the nodes that are missing from it.
type Reader interface {
	// Table serves GET traffic.
	Table(context.Context, Query) (Table, error)
	// Callers serves GET traffic/callers.
	Callers(ctx context.Context, service string) (Callers, error)
	// Totals is for those who compare versions over a time of their own choosing.
	Totals(ctx context.Context, service string) (Totals, error)
}

// Grouping says what a table has a row for, within each service.
type Grouping string

// The groupings. The rows of ByCaller are the edges of the graph of services.
const (
	ByService  Grouping = "service"
	ByCaller   Grouping = "caller"
	ByVersion  Grouping = "version"
	ByInstance Grouping = "instance"
)

// Query chooses rows. Service and Caller are optional, except that ByInstance needs a Service and takes no Caller.
type Query struct {
	By              Grouping
	Service, Caller string
}

// Table is the traffic of about the last minute, worst rows first.
type Table struct {
	By   Grouping `json:"by"`
	Rows []Row    `json:"rows"`
	// Refusals are those of inbound sidecars. Only tables by service and by caller have them.
	Refusals []Refusal `json:"refusals,omitempty"`
	// Proxies says how much of the fleet the rows speak for.
	Proxies    Coverage             `json:"proxies"`
	Unanswered []cluster.Unanswered `json:"unanswered"`
}

// Coverage counts connected proxies.
type Coverage struct {
	Reporting    int `json:"reporting"`
	NotReporting int `json:"notReporting"`
}

// Health is the verdict on some calls. A service with no row has had no call reported, and so has no verdict.
type Health string

// The verdicts.
const (
	OK       Health = "ok"
	Degraded Health = "degraded"
	Failing  Health = "failing"
)

// Row is some calls to one service.
type Row struct {
	Service  string `json:"service"`
	Caller   string `json:"caller,omitempty"`
	Version  string `json:"version,omitempty"`
	Instance string `json:"instance,omitempty"`
	Address  string `json:"address,omitempty"`

	Counts
	// Rate is in calls a second, and Errors is the share of them that failed, from 0 to 1. A row for a version or an
	// instance goes by attempts, so that retries hide nothing.
	Rate   float64 `json:"rate"`
	Errors float64 `json:"errors"`
	// The percentiles are absent if no latency was reported.
	P50 float64 `json:"p50Ms,omitempty"`
	P95 float64 `json:"p95Ms,omitempty"`
	P99 float64 `json:"p99Ms,omitempty"`
	// InProgress is the mean number of attempts that were waiting for an answer. Suspect is a reason, for an instance.
	InProgress float64 `json:"inProgress,omitempty"`
	Suspect    string  `json:"suspect,omitempty"`

	Health Health `json:"health"`
	// Trouble says in words what failed, as in "69 of 69 calls failed: the application's own 5xx".
	Trouble string `json:"trouble,omitempty"`
}

// Callers lists who has called a service in the last 30 days, latest first.
type Callers struct {
	Service string   `json:"service"`
	Callers []Caller `json:"callers"`
	// Since is how far back the list goes, which is less than 30 days on a new cluster.
	Since      time.Time            `json:"since"`
	Proxies    Coverage             `json:"proxies"`
	Unanswered []cluster.Unanswered `json:"unanswered"`
}

// Caller is an application, named by its proxies' node cluster.
type Caller struct {
	Name string `json:"name"`
	// Credential is the one that its proxies reported with. It is empty where none is needed.
	Credential string        `json:"credential,omitempty"`
	Last       time.Time     `json:"last"`
	Ago        words.Seconds `json:"secondsAgo"`
}
