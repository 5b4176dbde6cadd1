// Package protection says whether a service's allow list and rate limit are really in force, whether one app may call
// another, and which allow list the calls so far would need.
package protection

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/traffic"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
	"github.com/rollcall-mesh/rollcall/xds"
)

const surveyInterval = 5 * time.Second

// Options are the parts of a node that an Inspector reads. All are required.
type Options struct {
	API     *admin.API
	Catalog *catalog.Catalog
	XDS     *xds.Server
	Traffic *traffic.Traffic
	Policy  func() *policy.Policy
}

// Inspector gathers the evidence. It is safe for concurrent use.
type Inspector struct {
	opts       Options
	ports      prober
	askProxies cluster.Question[nodeProxies]
	// surveyed is what the last survey found of proxies, for the status, which cannot wait for the network.
	surveyed atomic.Pointer[proxies]
}

// New adds the routes, and the lines of the status.
func New(opts Options) *Inspector {
	i := &Inspector{opts: opts}
	i.surveyed.Store(&proxies{})
	i.askProxies = cluster.Share(opts.API.Cluster(), "protection", i.localProxies)
	admin.Handle(opts.API, "GET", "protection", auth.Read, i.getProtection)
	admin.Handle(opts.API, "GET", "protection/call", auth.Read, i.explainCall)
	admin.Handle(opts.API, "GET", "protection/proposal", auth.Read, i.propose)
	opts.API.AddFacts(i.facts)
	opts.API.AddWarnings(i.warnings)
	return i
}

// Run keeps the evidence fresh until ctx is done. It does nothing while no service has rules.
func (i *Inspector) Run(ctx context.Context) {
	for wait.For(ctx, surveyInterval) {
		services := i.withRules()
		if len(services) > 0 {
			i.survey(ctx)
		}
		i.ports.keepFresh(ctx, services)
	}
}

func (i *Inspector) withRules() (services []catalog.Guarded) {
	p := i.opts.Policy()
	for _, name := range p.Names() {
		if p.Service(name).HasRules() {
			if service, found := i.opts.Catalog.Guarded(name); found {
				services = append(services, service)
			}
		}
	}
	return services
}

// inspect gathers fresh evidence about the service that a query names.
func (i *Inspector) inspect(ctx context.Context, query url.Values) (catalog.Guarded, *proxies, error) {
	name := strings.ToLower(query.Get("service"))
	if name == "" {
		return catalog.Guarded{}, nil, jsonapi.BadRequest("name a service")
	}
	service, found := i.opts.Catalog.Guarded(name)
	if !found {
		return service, nil, jsonapi.NotFound("no service is named %q", name)
	}
	if hasRules(service) {
		const patience = 5 * time.Second // what is left by then is reported as not yet checked
		probing, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		i.ports.probe(probing, service.Instances)
	}
	return service, i.survey(ctx), nil
}

func (i *Inspector) getProtection(ctx context.Context, query url.Values) (Protection, error) {
	service, proxies, err := i.inspect(ctx, query)
	if err != nil {
		return Protection{}, err
	}
	return judge(service, proxies, i.ports.finding), nil
}

// judgeAll goes by the last survey, and counts what has changed since as not yet checked.
func (i *Inspector) judgeAll() (all []Protection) {
	surveyed := i.surveyed.Load()
	if surveyed.policy != i.opts.Policy() {
		surveyed = &proxies{}
	}
	for _, service := range i.withRules() {
		all = append(all, judge(service, surveyed, i.ports.finding))
	}
	return all
}

func (i *Inspector) facts() []admin.Fact {
	fleet, all := i.opts.Catalog.Adoption(), i.judgeAll()
	if fleet.WithSidecar+fleet.Strict+len(all) == 0 {
		return nil
	}
	text := fmt.Sprintf("an inbound sidecar on %s; strict for %s",
		words.Share(fleet.WithSidecar, fleet.Instances, "instance"), words.Share(fleet.Strict, fleet.Services, "service"))
	if len(all) > 0 {
		enforced := slices.DeleteFunc(slices.Clone(all), func(p Protection) bool { return p.State != Enforced })
		text += fmt.Sprintf("; rules enforced for %d of the %d that have any", len(enforced), len(all))
	}
	return []admin.Fact{{Name: "mtls", Text: text}}
}

func (i *Inspector) warnings() []admin.Warning {
	const mostLines = 20
	warning := admin.Warning{Kind: "not protected", Tone: admin.Caution, Title: "Some allow lists or rate limits can be bypassed"}
	for _, p := range i.judgeAll() {
		if p.State == NotEnforced {
			if warning.Services = append(warning.Services, p.Service); len(warning.Lines) < mostLines {
				warning.Lines = append(warning.Lines, p.Service+": "+strings.Join(p.Gaps, "; "))
			}
		}
	}
	if warning.Services == nil {
		return nil
	}
	if more := len(warning.Services) - mostLines; more > 0 {
		warning.Lines = append(warning.Lines, "and "+words.Plural(more, "more service"))
	}
	return []admin.Warning{warning}
}
