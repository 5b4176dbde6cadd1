package views

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

// Report is the progress of a migration, over all nodes.
type Report struct {
	Views []ViewReport `json:"views"`
	// Problems holds what needs attention, a sentence each.
	Problems []string `json:"problems"`
}

// ViewReport is one view.
type ViewReport struct {
	Name     string          `json:"name"`
	Callers  []Caller        `json:"callers"`
	Services []ServiceReport `json:"services"`
}

// ServiceReport is one service at one port, or at none if it is Direct.
type ServiceReport struct {
	Name     string       `json:"name"`
	Port     uint16       `json:"port,omitempty"`
	State    State        `json:"state"`
	Reason   string       `json:"reason,omitempty"`
	Sidecars cluster.Acks `json:"sidecars"`
}

// Report describes every view, or the one named. With services it describes only those, and tells of any that the
// view does not list what would stand in its way.
func (m *Manager) Report(ctx context.Context, name string, services []string) (Report, error) {
	if err := m.opts.Gate.Err(); err != nil {
		return Report{}, err
	}
	c := m.survey(ctx)
	names := c.viewNames()
	if name = strings.ToLower(name); name != "" {
		if !slices.Contains(names, name) {
			return Report{}, jsonapi.NotFound("no such view: %.100q; the views are: %s", name, cmp.Or(strings.Join(names, ", "), "none"))
		}
		names = []string{name}
	}
	report := Report{Views: []ViewReport{}, Problems: []string{}}
	for _, node := range c.unanswered {
		report.Problems = append(report.Problems, node.String())
	}
	risks := map[string][]string{}
	for _, name := range names {
		v := ViewReport{Name: name, Callers: c.callers(name), Services: only(c.services(name), services)}
		for _, problem := range m.viewProblems(c, v) {
			report.Problems = append(report.Problems, fmt.Sprintf("view %s: %s", name, problem))
		}
		for _, service := range v.Services {
			problems := service.problems()
			if service.State != Closing || len(services) > 0 {
				if _, known := risks[service.Name]; !known {
					risks[service.Name] = m.risks(ctx, service.Name)
				}
				problems = append(problems, risks[service.Name]...)
			}
			for _, problem := range problems {
				if line := fmt.Sprintf("%s in view %s: %s", service.Name, name, problem); !slices.Contains(report.Problems, line) {
					report.Problems = append(report.Problems, line)
				}
			}
		}
		report.Views = append(report.Views, v)
	}
	return report, nil
}

func (c survey) viewNames() (names []string) {
	for _, node := range c.nodes {
		for _, v := range node.Views {
			names = append(names, v.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (c survey) services(name string) []ServiceReport {
	services := []ServiceReport{}
	for _, node := range c.nodes {
		for _, port := range node.view(name).Ports {
			services = append(services, ServiceReport{Name: port.Service, Port: port.Port, State: port.State, Reason: port.Reason})
		}
	}
	slices.SortStableFunc(services, func(a, b ServiceReport) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Port, b.Port)) })
	services = slices.CompactFunc(services, func(a, b ServiceReport) bool { return a.Name == b.Name && a.Port == b.Port })
	for i := range services {
		service, agreed := &services[i], true
		var states []string
		for _, node := range c.nodes {
			port := node.view(name).port(service.Name, service.Port)
			service.Sidecars.Add(port.Sidecars)
			// Nodes close a port at slightly different times.
			agreed = agreed && cmp.Or(port.State, Closing) == service.State
			state := fmt.Sprintf("%s on node %s", cmp.Or(port.State, "not listed"), node.Node)
			if port.Reason != "" {
				state += " (" + port.Reason + ")"
			}
			states = append(states, state)
		}
		if !agreed {
			service.State, service.Reason = Mixed, strings.Join(states, "; ")
		}
	}
	return services
}

func only(listed []ServiceReport, names []string) []ServiceReport {
	if len(names) == 0 {
		return listed
	}
	var chosen []ServiceReport
	for _, name := range names {
		name, before := strings.ToLower(name), len(chosen)
		for _, service := range listed {
			if service.Name == name {
				chosen = append(chosen, service)
			}
		}
		if len(chosen) == before {
			chosen = append(chosen, ServiceReport{Name: name, State: Direct})
		}
	}
	return chosen
}

func (m *Manager) viewProblems(c survey, v ViewReport) (problems []string) {
	for _, node := range c.nodes {
		if !node.view(v.Name).Configured && len(v.Callers) > 0 {
			problems = append(problems, "callers fetch it, but it is not in the config of node "+node.Node)
		}
	}
	if lacking := lackingSidecars(v.Callers); lacking != "" && m.published.Load().views[v.Name].config.RequiresSidecars() {
		problems = append(problems, lacking)
	}
	return problems
}

func (s ServiceReport) problems() (problems []string) {
	if s.State == Waiting || s.State == Refused || s.State == Mixed {
		problems = append(problems, s.Reason)
	}
	if s.Sidecars.Rejecting > 0 {
		problems = append(problems, s.Sidecars.Rejection)
	}
	return problems
}

// risks looks at a service's instances as they are now.
func (m *Manager) risks(ctx context.Context, service string) (risks []string) {
	a := m.assess(service)
	if len(a.members) == 0 {
		return []string{noInstance}
	}
	if a.refusal != "" {
		risks = append(risks, a.refusal)
	} else if len(a.unrouted) > 0 {
		risks = append(risks, "a sidecar sends nothing to "+words.Examples(a.unrouted))
	}
	if rejections := m.rejectionsOf(service); len(rejections) > 0 {
		risks = append(risks, m.count(slices.Collect(maps.Values(rejections))).Rejection)
	}
	check := m.checkAddresses(ctx, a)
	if refusal := check.refusal(); refusal != "" {
		risks = append(risks, refusal)
	}
	if len(check.unknown) > 0 {
		risks = append(risks, "this node cannot look up a name, so hostName and ipAddr may disagree for "+words.Examples(check.unknown))
	}
	return risks
}
