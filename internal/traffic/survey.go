package traffic

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
)

// Each node surveys all nodes in two steps, and so comes to the same verdicts with nothing to agree on. The first
// step names what looks wrong anywhere, which is usually nothing. The second gathers all that is known of those.
const (
	surveyInterval = 2 * time.Second
	// newsLife lets a node that misses a survey or two still hear of a check or a new caller.
	newsLife  = 4 * surveyInterval
	maxChecks = 1000
	// These keep a question within the limit on a URL.
	maxDoubtfulPerService = 50
	maxQuestionBytes      = 8 << 10
)

// news is what one node has noticed.
type news struct {
	// Troubled has the services that may not be OK, each with the instances that may stand out.
	Troubled map[string][]netip.AddrPort `json:"troubled,omitempty"`
	Checks   []catalog.Evidence          `json:"checks,omitempty"`
	Callers  []call                      `json:"callers,omitempty"`
}

// findings are what one node knows of a troubled service.
type findings struct {
	Versions map[string]reading   `json:"versions"`
	Siblings map[string]*siblings `json:"siblings"`
}

type check struct {
	catalog.Evidence
	at time.Time
}

// Suspect acts at once on a proxy's report of one call, and has the other nodes do the same at their next survey.
// Such evidence only starts checks, by which each proxy decides for itself.
func (t *Traffic) Suspect(evidence catalog.Evidence) {
	if !t.opts.Mesh.Suspect(evidence) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.checks = append(t.checks[max(len(t.checks)+1-maxChecks, 0):], check{evidence, time.Now()})
}

func (t *Traffic) localNews(context.Context, url.Values) (news, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	n := news{Troubled: map[string][]netip.AddrPort{}, Callers: t.history.news(now)}
	t.checks = slices.DeleteFunc(t.checks, func(c check) bool { return now.Sub(c.at) > newsLife })
	for _, c := range t.checks {
		c.Age = now.Sub(c.at)
		n.Checks = append(n.Checks, c.Evidence)
	}
	for name, s := range t.services {
		if doubtful := s.doubtful(now); len(doubtful) > 0 || s.mayBeUnwell(now) {
			n.Troubled[name] = doubtful
		}
	}
	return n, nil
}

// mayBeUnwell holds on some node for any service whose verdict is not OK.
func (s *service) mayBeUnwell(now time.Time) bool {
	for _, r := range s.byVersion(now) {
		if failed := r.failedTries().Total(); float64(failed) >= degradedShare*float64(failed+r.Succeeded) {
			return true
		}
	}
	return false
}

func (s *service) byVersion(now time.Time) map[string]reading {
	versions := map[string]reading{}
	for key, e := range s.edges {
		if r := e.read(now); r.Reports > 0 {
			r.merge(versions[key.version])
			versions[key.version] = r
		}
	}
	return versions
}

// doubtful lists the instances that some witness could accuse.
func (s *service) doubtful(now time.Time) (addrs []netip.AddrPort) {
	fastest := time.Hour
	for _, i := range s.instances {
		if i.quick > 0 {
			fastest = min(fastest, i.quick)
		}
	}
	for addr, i := range s.instances {
		if now.Sub(i.accused) <= witnessLife || now.Sub(i.slowSeen) <= witnessLife && i.slow >= max(slowFloor, slowFactor*fastest) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// localFindings takes arguments like "orders 10.0.0.7:8080 10.0.0.8:8080": a service and its doubtful instances.
func (t *Traffic) localFindings(_ context.Context, query url.Values) (map[string]findings, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now, all := time.Now(), map[string]findings{}
	for _, about := range query["about"] {
		name, list, _ := strings.Cut(about, " ")
		s := t.services[name]
		if _, repeated := all[name]; s == nil || repeated {
			continue
		}
		doubtful := map[netip.AddrPort]bool{}
		for text := range strings.FieldsSeq(list) {
			addr, _ := netip.ParseAddrPort(text)
			doubtful[addr] = true
		}
		f := findings{s.byVersion(now), map[string]*siblings{}}
		for addr, i := range s.instances {
			group := f.group(i.Siblings)
			for said := range i.statements(now) {
				if doubtful[addr] {
					group.Doubtful[addr] = append(group.Doubtful[addr], said)
				} else {
					group.Rest.add(said.Caller, said.testimony)
				}
			}
		}
		all[name] = f
	}
	return all, nil
}

func (f findings) group(name string) *siblings {
	if f.Siblings[name] == nil {
		f.Siblings[name] = &siblings{Doubtful: map[netip.AddrPort][]statement{}, Rest: byCaller{}}
	}
	return f.Siblings[name]
}

// survey goes by the nodes that answer. What the others hold is lost, which can only mean fewer reports.
func (t *Traffic) survey(ctx context.Context) {
	nodes, _, _ := t.askNews(ctx, nil) // this node's own answer cannot fail
	troubled := map[string][]netip.AddrPort{}
	for i, node := range nodes {
		for name, doubtful := range node.Troubled {
			troubled[name] = append(troubled[name], doubtful...)
		}
		if i > 0 {
			t.history.merge(node.Callers)
			for _, evidence := range node.Checks {
				t.opts.Mesh.Suspect(evidence)
			}
		}
	}
	verdicts := map[string]verdict{}
	for name, f := range t.gather(ctx, troubled) {
		if v := verdictOn(f.Versions); v.health != OK {
			verdicts[name] = v
		}
		for _, group := range f.Siblings {
			for _, evidence := range group.judge(name) {
				if t.opts.Mesh.Suspect(evidence) {
					t.opts.Log.Warn("an instance is suspect", zap.String("service", name), zap.Stringer("address", evidence.Endpoint),
						zap.String("because", evidence.Suspicion.Reason()))
				}
			}
		}
	}
	avoided := map[string][]string{}
	for _, suspect := range t.opts.Mesh.Suspects() {
		if suspect.Suspicion.Avoided() {
			avoided[suspect.Service] = append(avoided[suspect.Service], suspect.Instance.ID+" is avoided, because "+suspect.Suspicion.Reason())
		}
	}
	for name, reasons := range avoided {
		slices.Sort(reasons)
		verdicts[name] = cmp.Or(verdicts[name], verdict{Degraded, words.Examples(reasons)})
	}
	t.troubled.Store(&verdicts)
}

// gather adds up all nodes' findings on some services.
func (t *Traffic) gather(ctx context.Context, troubled map[string][]netip.AddrPort) map[string]findings {
	all := map[string]findings{}
	for names := slices.Sorted(maps.Keys(troubled)); len(names) > 0; {
		query := url.Values{}
		for size := 0; size < maxQuestionBytes && len(names) > 0; names = names[1:] {
			doubtful := troubled[names[0]]
			slices.SortFunc(doubtful, netip.AddrPort.Compare)
			doubtful = slices.Compact(doubtful)
			about := names[0] + " " + strings.Trim(fmt.Sprint(doubtful[:min(len(doubtful), maxDoubtfulPerService)]), "[]")
			about = strings.TrimSpace(about)
			query.Add("about", about)
			size += len(about)
		}
		nodes, _, _ := t.askFindings(ctx, query)
		for _, node := range nodes {
			for name, f := range node {
				if _, known := all[name]; !known {
					all[name] = findings{map[string]reading{}, map[string]*siblings{}}
				}
				all[name].merge(f)
			}
		}
	}
	return all
}

func (f findings) merge(other findings) {
	for version, r := range other.Versions {
		r.merge(f.Versions[version])
		f.Versions[version] = r
	}
	for name, group := range other.Siblings {
		if group != nil {
			f.group(name).merge(group)
		}
	}
}

type verdict struct {
	health Health
	reason string
}

// verdictOn goes by what callers saw. A version that fails makes a service degraded, however small its share and
// whatever retries hide.
func verdictOn(versions map[string]reading) verdict {
	var all reading
	var worst Row
	for _, version := range slices.Sorted(maps.Keys(versions)) {
		r := versions[version]
		all.merge(r)
		if row := newRow(ByVersion, rowKey{Version: version}, &r); version != "" && row.Health == Failing && worst.Version == "" {
			worst = row
		}
	}
	switch row := newRow(ByService, rowKey{}, &all); {
	case row.Health == Failing || row.Health == Degraded && worst.Version == "":
		return verdict{row.Health, row.Trouble}
	case worst.Version != "":
		return verdict{Degraded, "version " + worst.Version + ": " + worst.Trouble}
	}
	return verdict{health: OK}
}

// Trouble returns the last survey's verdict on a service and the reason, or "" if its traffic shows nothing wrong.
func (t *Traffic) Trouble(service string) (Health, string) {
	v := (*t.troubled.Load())[service]
	return v.health, v.reason
}
