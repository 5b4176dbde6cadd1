package admin

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
)

// Instance is a registered instance.
type Instance struct {
	registry.Key
	HostName string `json:"hostName"`
	// Address is ipAddr and the port in use, as registered.
	Address  string   `json:"address"`
	Zone     string   `json:"zone,omitempty"`
	Services []string `json:"services"`
	// Status is OwnStatus and Override taken together.
	Status    registry.Status `json:"status"`
	OwnStatus registry.Status `json:"ownStatus"`
	Override  registry.Status `json:"override,omitempty"`
	// Routed says that it is an endpoint of some service. Reason says why it is not one of the others.
	Routed       bool              `json:"routed"`
	Reason       string            `json:"reason,omitempty"`
	Lease        Lease             `json:"lease"`
	RegisteredAt time.Time         `json:"registeredAt"`
	Registrant   string            `json:"registrant,omitempty"`
	Metadata     map[string]string `json:"metadata,omitempty"`
	// URLs are whatever text the instance sent.
	HomePageURL    string `json:"homePageUrl,omitempty"`
	StatusPageURL  string `json:"statusPageUrl,omitempty"`
	HealthCheckURL string `json:"healthCheckUrl,omitempty"`
}

// Lease is an instance's lease.
type Lease struct {
	Interval   Seconds `json:"intervalSeconds"`
	Duration   Seconds `json:"durationSeconds"`
	RenewedAgo Seconds `json:"renewedSecondsAgo"`
	// Left is negative once the lease has run out, and nil on a mirror, which runs no leases.
	Left   *Seconds `json:"secondsLeft,omitempty"`
	Silent bool     `json:"silent,omitempty"`
	// Held says why self-preservation keeps the lease, at the latest until HeldUntil.
	Held      string    `json:"held,omitempty"`
	HeldUntil time.Time `json:"heldUntil,omitzero"`
}

// Instances is a page of instances, by app and id.
type Instances struct {
	Instances []Instance `json:"instances"`
	// Total counts all that match. Next, if set, is the value of after for the next page.
	Total int    `json:"total"`
	Next  string `json:"next,omitempty"`
}

func (a *API) listInstances(_ context.Context, query url.Values) (Instances, error) {
	limit, err := limitOf(query)
	if err != nil {
		return Instances{}, err
	}
	placer := a.newPlacer()
	matches, err := instanceFilter(query, placer)
	if err != nil {
		return Instances{}, err
	}
	after, err := url.ParseQuery(query.Get("after"))
	if err != nil {
		return Instances{}, badRequest("after must be an earlier page's next")
	}
	entries := slices.DeleteFunc(a.opts.Registry.Entries(), func(e *registry.Entry) bool { return !matches(e) })
	page := Instances{Instances: []Instance{}, Total: len(entries)}
	entries = lowest(entries, registry.Key{App: after.Get("app"), ID: after.Get("id")}, limit+1)
	if len(entries) > limit {
		entries = entries[:limit]
		page.Next = KeyQuery(entries[limit-1].Key).Encode()
	}
	for _, entry := range entries {
		page.Instances = append(page.Instances, a.describe(entry, placer))
	}
	return page, nil
}

func compareKeys(a, b registry.Key) int {
	if order := strings.Compare(a.App, b.App); order != 0 {
		return order
	}
	return strings.Compare(a.ID, b.ID)
}

// lowest returns the first n entries after a key, in order, without sorting them all.
func lowest(entries []*registry.Entry, after registry.Key, n int) []*registry.Entry {
	var kept []*registry.Entry
	var bound *registry.Entry
	trim := func() {
		slices.SortFunc(kept, func(a, b *registry.Entry) int { return compareKeys(a.Key, b.Key) })
		kept = kept[:min(len(kept), n)]
	}
	for _, entry := range entries {
		if bound != nil && compareKeys(entry.Key, bound.Key) > 0 || compareKeys(entry.Key, after) <= 0 {
			continue
		}
		if kept = append(kept, entry); len(kept) == 2*n {
			trim()
			bound = kept[n-1]
		}
	}
	trim()
	return kept
}

func instanceFilter(query url.Values, placer *placer) (func(*registry.Entry) bool, error) {
	service, search := strings.ToLower(query.Get("service")), strings.TrimSpace(query.Get("search"))
	lower, upper := strings.ToLower(search), strings.ToUpper(search)
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), lower) }

	var only func(*registry.Entry) bool
	switch name := strings.ToLower(query.Get("only")); name {
	case "":
		only = func(*registry.Entry) bool { return true }
	case "unrouted":
		only = placer.unrouted
	case "silent":
		only = func(e *registry.Entry) bool { return e.Silent }
	case "drained":
		only = func(e *registry.Entry) bool { return e.Override == registry.OutOfService }
	default:
		status, known := registry.ParseStatus(name)
		if !known {
			return nil, badRequest("only must be unrouted, silent, drained or a status such as UP, not %q", name)
		}
		only = func(e *registry.Entry) bool { return e.Status == status }
	}
	return func(e *registry.Entry) bool {
		return (service == "" || slices.Contains(e.Services, service)) && only(e) &&
			(search == "" || strings.Contains(e.App, upper) || has(e.ID) || has(e.IPAddr) || has(e.HostName) ||
				slices.ContainsFunc(e.Services, has) || has(e.Zone()) || strings.Contains(search, ":") && has(addressOf(e)))
	}, nil
}

func portOf(e *registry.Entry) string {
	if e.SecurePort.Enabled {
		return strconv.Itoa(e.SecurePort.Number)
	}
	return strconv.Itoa(e.Port.Number)
}

func addressOf(e *registry.Entry) string { return net.JoinHostPort(e.IPAddr, portOf(e)) }

func (a *API) describe(e *registry.Entry, placer *placer) Instance {
	instance := Instance{
		Key: e.Key, HostName: e.HostName, Address: addressOf(e), Zone: e.Zone(), Services: first(e.Services, MaxLimit),
		Status: e.Status, OwnStatus: e.Instance.Status, Override: e.Override,
		RegisteredAt: e.RegisteredAt, Registrant: e.Registrant, Metadata: e.Metadata,
		HomePageURL: e.HomePageURL, StatusPageURL: e.StatusPageURL, HealthCheckURL: cmp.Or(e.SecureHealthCheckURL, e.HealthCheckURL),
	}
	for _, service := range e.Services {
		reason := placer.reason(service, e.Key)
		instance.Routed = instance.Routed || reason == ""
		instance.Reason = cmp.Or(instance.Reason, reason)
	}
	if lease, live := a.opts.Registry.Lease(e.Key); live {
		instance.Lease = Lease{
			Interval: secondsOf(lease.Interval), Duration: secondsOf(lease.Duration), RenewedAgo: secondsOf(lease.RenewedAgo), Silent: e.Silent,
		}
		if !lease.Deadline.IsZero() {
			instance.Lease.Left = new(secondsOf(time.Until(lease.Deadline)))
		}
		if lease.Hold != nil {
			instance.Lease.Held, instance.Lease.HeldUntil = lease.Hold.Reason.Explain(), lease.Hold.Until
		}
	}
	return instance
}

// placer asks the catalog about each service once in a request.
type placer struct {
	catalog *catalog.Catalog
	reasons map[string]map[registry.Key]string
}

func (a *API) newPlacer() *placer {
	return &placer{a.opts.Catalog, map[string]map[registry.Key]string{}}
}

// reason is empty if the instance is an endpoint of the service.
func (p *placer) reason(service string, key registry.Key) string {
	reasons, asked := p.reasons[service]
	if !asked {
		if !snapshot.IsServiceName(service) {
			return "a service's name must be " + address.NameRule
		}
		reasons = p.catalog.Unrouted(service)
		p.reasons[service] = reasons
	}
	return reasons[key]
}

func (p *placer) unrouted(e *registry.Entry) bool {
	return slices.ContainsFunc(e.Services, func(service string) bool { return p.reason(service, e.Key) != "" })
}
