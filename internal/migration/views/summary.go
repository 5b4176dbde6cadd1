package views

import (
	"cmp"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
)

// Summary is one view on this node.
type Summary struct {
	Name string `json:"name"`
	// Callers counts the addresses that have fetched it lately.
	Callers  int              `json:"callers"`
	Services []ServiceSummary `json:"services"`
}

// ServiceSummary is one service's progress in a view.
type ServiceSummary struct {
	Name  string `json:"name"`
	Port  uint16 `json:"port,omitempty"`
	State State  `json:"state"`
	// Problem says why the service is not moved, or what puts the move at risk.
	Problem string `json:"problem,omitempty"`
	// Sidecars counts those that have the listener, are yet to accept it, or reject it.
	Sidecars cluster.Tally `json:"sidecars"`
}

// Summary is quick enough for every status request: it waits for no network, and only counts the callers.
func (m *Manager) Summary() []Summary {
	p, summaries := m.published.Load(), []Summary{}
	c := survey{nodes: []NodeState{m.withSidecars(p, p.state(m.opts.Cluster.Name()))}}
	for _, name := range c.viewNames() {
		summary := Summary{name, p.views[name].callers.Count(callerPresent), []ServiceSummary{}}
		for _, s := range c.services(name) {
			summary.Services = append(summary.Services, ServiceSummary{
				Name: s.Name, Port: s.Port, State: s.State, Problem: cmp.Or(s.Reason, s.Sidecars.Rejection),
				Sidecars: cluster.Tally{InSync: s.Sidecars.Accepted, Behind: s.Sidecars.Pending, Rejecting: s.Sidecars.Rejecting},
			})
		}
		summaries = append(summaries, summary)
	}
	return summaries
}
