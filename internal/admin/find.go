package admin

import (
	"context"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/registry"
)

// Found is what a name that a person typed could mean.
type Found struct {
	Service   string         `json:"service,omitempty"`
	App       string         `json:"app,omitempty"`
	Instances []registry.Key `json:"instances"`
	// Ended lists instances that are gone but still drained or in the recent events, the latest first.
	Ended []registry.Key `json:"ended"`
}

// nearness says how exactly a name fits an instance. Only the instances that fit best are found.
type nearness int

const (
	unrelated nearness = iota
	byHost
	byAddress
	byID
	byKey
)

func fitKey(name string, key registry.Key) nearness {
	switch app, found := strings.CutSuffix(name, key.ID); {
	case found && app == "":
		return byID
	case found && strings.EqualFold(app, key.App+"/"):
		return byKey
	}
	return unrelated
}

func (a *API) find(_ context.Context, query url.Values) (Found, error) {
	name := query.Get("name")
	if name == "" {
		return Found{}, jsonapi.BadRequest("name is required")
	}
	var found Found
	if counts := a.opts.Catalog.Census(strings.ToLower(name)); len(counts) > 0 {
		found.Service = counts[0].Name
	}
	if app := registry.NewKey(name, "").App; a.index.roster(app) != nil {
		found.App = app
	}
	found.Instances = a.nearest(name)
	fits := func(n *note) bool {
		return n.change == nil && (name == n.ip || strings.Contains(name, n.ip) && hostPort(n.ip, n.port) == name || fitKey(name, n.key) != unrelated)
	}
	for _, event := range slices.Backward(a.latestEvents(DefaultLimit, fits).Events) {
		if !slices.Contains(found.Ended, event.Key) && a.opts.Registry.Get(event.Key) == nil {
			found.Ended = append(found.Ended, event.Key)
		}
	}
	found.Instances, found.Ended = first(found.Instances, MaxLimit), first(found.Ended, MaxLimit)
	return found, nil
}

func (a *API) nearest(name string) (keys []registry.Key) {
	host, port, err := net.SplitHostPort(name)
	if err != nil {
		host = name
	}
	best := byHost
	for roster := range a.index.rosters {
		for _, e := range roster.entries() {
			fit := fitKey(name, e.Key)
			if fit == unrelated && (host == e.IPAddr || strings.EqualFold(host, e.HostName)) {
				if err != nil {
					fit = byHost
				} else if port == strconv.Itoa(portOf(e.Instance)) {
					fit = byAddress
				}
			}
			if fit > best {
				best, keys = fit, nil
			}
			if fit == best {
				keys = append(keys, e.Key)
			}
		}
	}
	return keys
}
