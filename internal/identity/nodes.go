package identity

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/identity/inbound"
	"github.com/rollcall-mesh/rollcall/internal/wait"
)

// nodeReport is what one node tells another.
type nodeReport struct {
	Node string `json:"node"`
	// Signer and Newest are the IDs of the roots of the issuers with those names, or empty.
	Signer string `json:"signer,omitempty"`
	Newest string `json:"newest,omitempty"`
	// Starting is set while running sidecars may have yet to report to it.
	Starting bool `json:"starting,omitempty"`
	remembered
}

// remembered is what a node knows from sidecars alone.
type remembered struct {
	Holders      []Holder              `json:"holders,omitempty"`
	Declarations []inbound.Declaration `json:"declarations,omitempty"`
}

func (a *Authority) localReport(_ context.Context, query url.Values) (nodeReport, error) {
	report := nodeReport{Node: a.opts.Cluster.Name(), remembered: remembered{Holders: a.holders.all()}}
	report.Starting = time.Since(a.started) < reconnectTime
	now, _ := a.current()
	if now.signer != nil {
		report.Signer = now.signer.rootID()
	}
	if now.newest != nil {
		report.Newest = now.newest.rootID()
	}
	if query.Has("declarations") {
		report.Declarations = a.opts.Ports.All()
	}
	return report, nil
}

// survey asks every node, and takes in what they have heard from sidecars.
func (a *Authority) survey(ctx context.Context, query url.Values) ([]nodeReport, []cluster.Unanswered) {
	reports, unanswered, _ := a.askNodes(ctx, query) // this node's own answer cannot fail
	for _, report := range reports[1:] {
		a.holders.adopt(report.Holders)
		a.opts.Ports.Adopt(report.Declarations)
	}
	return reports, unanswered
}

// followNodes surveys often enough that a sidecar which reports to another node is not taken for silent. The others
// announce new inbound ports, so those are fetched only until every node has answered once.
func (a *Authority) followNodes(ctx context.Context) {
	if !a.opts.Gate.AwaitRegistry(ctx) {
		return
	}
	for query := (url.Values{"declarations": {"true"}}); ; {
		if _, unanswered := a.survey(ctx, query); len(unanswered) == 0 {
			query = nil
		}
		if !wait.For(ctx, a.holders.silence/3) {
			return
		}
	}
}

// Remembered returns what Recall takes after a restart. It is nil on a node that has never known a sidecar.
func (a *Authority) Remembered() []byte {
	known := remembered{a.holders.all(), a.opts.Ports.All()}
	if len(known.Holders)+len(known.Declarations) == 0 && !a.wanted.Load() {
		return nil
	}
	text, _ := json.Marshal(stored[remembered]{recordFormat, known}) // it has only plain fields
	return text
}

// Recall lets a node wait for the sidecars that it knew, and keep their inbound ports, though they do not come back.
func (a *Authority) Recall(text []byte) error {
	var file stored[remembered]
	if err := json.Unmarshal(text, &file); err != nil {
		return err
	} else if file.Format != recordFormat {
		return errors.New("it was written by a newer Rollcall")
	}
	a.holders.adopt(file.Value.Holders)
	a.opts.Ports.Adopt(file.Value.Declarations)
	return nil
}
