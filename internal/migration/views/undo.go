package views

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

const undoFormat = 1

// undo is the value of a move's decision. The decision's rank is odd while the move is undone, and each retry or undo
// adds one. It is stored, so a tag may not change.
type undo struct {
	Format int    `json:"format"`
	Reason string `json:"reason,omitempty"`
}

// undoName leaves out the view, since views that share a port share its calls.
func undoName(port snapshot.ViewPort) string {
	return fmt.Sprintf("move/%s/%d", port.Service, port.Port)
}

// undone says why a move has been undone, if it has.
func (m *Manager) undone(port snapshot.ViewPort) string {
	decision, _ := m.opts.Registry.Decisions().Get(undoName(port))
	if decision.Rank%2 == 0 {
		return ""
	}
	var value undo
	_ = json.Unmarshal(decision.Value, &value) // the rank alone says that it is undone
	return fmt.Sprintf("the move was undone at %s, because %s; once that is mended, run `rollcall migration %s %s --retry`",
		decision.Version.At().UTC().Format("2006-01-02 15:04:05 MST"), value.Reason, port.View, port.Service)
}

// setUndone undoes a move for a reason, or with none lets it be made again.
func (m *Manager) setUndone(ctx context.Context, port snapshot.ViewPort, reason string) error {
	decisions := m.opts.Registry.Decisions()
	current, _ := decisions.Get(undoName(port))
	if undone := current.Rank%2 == 1; undone == (reason != "") {
		return decisions.Commit(ctx)
	}
	value, _ := json.Marshal(undo{undoFormat, reason}) // it holds only a number and a string
	return decisions.Decide(ctx, registry.Decision{Name: undoName(port), Rank: current.Rank + 1, Value: value})
}

// Retried is a move that may be made again.
type Retried struct {
	View    string `json:"view"`
	Service string `json:"service"`
}

// Retry lets a move that was undone be made again.
func (m *Manager) Retry(ctx context.Context, view, service string) (Retried, error) {
	if err := m.opts.Gate.Err(); err != nil {
		return Retried{}, err
	}
	for _, v := range m.published.Load().moves {
		if v.listed && strings.EqualFold(v.View, view) && strings.EqualFold(v.Service, service) {
			return Retried{v.View, v.Service}, m.setUndone(ctx, v.ViewPort, "")
		}
	}
	return Retried{}, jsonapi.NotFound("view %.100q does not list the service %.100q", view, service)
}

// Undone describes the moves that the config lists and that have been undone.
func (m *Manager) Undone() (sentences []string) {
	for _, v := range m.published.Load().moves {
		if reason := m.undone(v.ViewPort); v.listed && reason != "" {
			sentences = append(sentences, fmt.Sprintf("%s in view %s: %s", v.Service, v.View, reason))
		}
	}
	return sentences
}
