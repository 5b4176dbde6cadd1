package admin

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/registry"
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
	// Overridden is the setting of Override.
	Overridden *Event `json:"overridden,omitempty"`
	// Routed says that it is an endpoint of some service. Reason says why it is not one of the others.
	Routed bool   `json:"routed"`
	Reason string `json:"reason,omitempty"`
	// LastIn lists the services in which it is the only endpoint.
	LastIn []string `json:"lastIn,omitempty"`
	// Suspect, if set, is why each proxy checks it, and calls it only while it answers.
	Suspect string `json:"suspect,omitempty"`
	// Avoided marks a suspect that is not checked, but called only as a last resort.
	Avoided bool `json:"avoided,omitempty"`
	// Imported names the source of an instance that has no lease, such as kubernetes.
	Imported     registry.Source   `json:"imported,omitempty"`
	Lease        Lease             `json:"lease"`
	RegisteredAt time.Time         `json:"registeredAt"`
	Registrant   string            `json:"registrant,omitempty"`
	Metadata     registry.Metadata `json:"metadata,omitzero"`
	// URLs are whatever text the instance sent.
	HomePageURL    string `json:"homePageUrl,omitempty"`
	StatusPageURL  string `json:"statusPageUrl,omitempty"`
	HealthCheckURL string `json:"healthCheckUrl,omitempty"`
}

// Lease is an instance's lease.
type Lease struct {
	Interval   words.Seconds `json:"intervalSeconds"`
	Duration   words.Seconds `json:"durationSeconds"`
	RenewedAgo words.Seconds `json:"renewedSecondsAgo"`
	// Left is negative once the lease has run out, and nil on a mirror, which runs no leases.
	Left   *words.Seconds `json:"secondsLeft,omitempty"`
	Silent bool           `json:"silent,omitempty"`
	// Held says why self-preservation keeps the lease, at the latest until HeldUntil.
	Held      string    `json:"held,omitempty"`
	HeldUntil time.Time `json:"heldUntil,omitzero"`
}

// Instances is a page of instances, by app and id. Those that a search names exactly come first.
type Instances struct {
	Instances []Instance `json:"instances"`
	// Total counts all that match. Next, if set, is the value of after for the next page.
	Total int    `json:"total"`
	Next  string `json:"next,omitempty"`
	// Lapsed is set on the first page of drained instances.
	Lapsed []Lapsed `json:"lapsed,omitempty"`
	// Gone is set on the first page of a search. It has the last event of a few instances that match and have gone.
	Gone []Event `json:"gone,omitempty"`
}

func (a *API) listInstances(_ context.Context, query url.Values) (Instances, error) {
	limit, err := limitOf(query)
	if err != nil {
		return Instances{}, err
	}
	placer := a.newPlacer()
	matching, err := instanceFilter(query, placer)
	if err != nil {
		return Instances{}, err
	}
	cursor, err := url.ParseQuery(query.Get("after"))
	if err != nil {
		return Instances{}, jsonapi.BadRequest("after must be an earlier page's next")
	}
	page, search, group := Instances{Instances: []Instance{}}, searchOf(query), cmp.Or(query.Get("service"), query.Get("app"))
	if strings.EqualFold(query.Get("only"), drained) && len(cursor) == 0 {
		page.Lapsed = first(a.listLapsed(noteFilter(group, search)), MaxLimit)
	}
	if search != "" && query.Get("only") == "" && len(cursor) == 0 {
		page.Gone = a.gone(group, search)
	}
	var exact, others [][]*registry.Entry
	for roster := range a.index.rosters {
		named, rest := splitExact(matching(roster), search)
		exact, others = append(exact, named), append(others, rest)
		page.Total += len(named) + len(rest)
	}
	after := registry.Key{App: cursor.Get("app"), ID: cursor.Get("id")}
	var entries []*registry.Entry
	if len(cursor) == 0 || cursor.Has("exact") {
		entries, after = entriesAfter(exact, after, limit+1), registry.Key{}
	}
	entries = append(entries, entriesAfter(others, after, limit+1-len(entries))...)
	if len(entries) > limit {
		next := KeyQuery(entries[limit-1].Key)
		if namesExactly(search, entries[limit-1]) {
			next.Set("exact", "true")
		}
		page.Next = next.Encode()
	}
	for _, entry := range first(entries, limit) {
		page.Instances = append(page.Instances, a.describe(entry, placer))
	}
	return page, nil
}

// entriesAfter takes the first entries after a key from runs that are in order.
func entriesAfter(runs [][]*registry.Entry, after registry.Key, limit int) (entries []*registry.Entry) {
	for _, run := range runs {
		start := sort.Search(len(run), func(i int) bool { return run[i].Compare(after) > 0 })
		entries = append(entries, first(run[start:], limit-len(entries))...)
	}
	return entries
}

// instanceFilter returns a function that picks an app's matching entries. Their slice may be shared.
func instanceFilter(query url.Values, placer *placer) (func(*roster) []*registry.Entry, error) {
	service, search, kind := strings.ToLower(query.Get("service")), searchOf(query), strings.ToLower(query.Get("only"))
	app := registry.NewKey(query.Get("app"), "").App
	only, err := kindFilter(kind, placer)
	return func(r *roster) (matching []*registry.Entry) {
		switch {
		case app != "" && r.app != app:
			return nil
		case service == "" && search == "" && kind == "":
			return r.entries()
		case service != "" && !slices.Contains(r.services(), service), kind == "unrouted" && placer.untroubled(r.services()):
			return nil
		}
		for i, e := range r.entries() {
			if (search == "" || strings.Contains(r.texts()[i], search)) && (service == "" || slices.Contains(e.Services, service)) && only(e) {
				matching = append(matching, e)
			}
		}
		return matching
	}, err
}

func kindFilter(kind string, placer *placer) (func(*registry.Entry) bool, error) {
	switch kind {
	case "":
		return func(*registry.Entry) bool { return true }, nil
	case "unrouted":
		return placer.unrouted, nil
	case "silent":
		return func(e *registry.Entry) bool { return e.Silent }, nil
	case "drained":
		return func(e *registry.Entry) bool { return e.Override == registry.OutOfService }, nil
	}
	status, known := registry.ParseStatus(kind)
	if !known {
		return nil, jsonapi.BadRequest("only must be unrouted, silent, drained or a status such as UP, not %q", kind)
	}
	return func(e *registry.Entry) bool { return e.Status == status }, nil
}

func portOf(e *registry.Instance) int {
	if e.SecurePort.Enabled {
		return e.SecurePort.Number
	}
	return e.Port.Number
}

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

func (a *API) describe(e *registry.Entry, placer *placer) Instance {
	instance := Instance{
		Key: e.Key, HostName: e.HostName, Address: hostPort(e.IPAddr, portOf(e.Instance)), Zone: e.Zone(), Services: first(e.Services, MaxLimit),
		Status: e.Status, OwnStatus: e.Instance.Status, Override: e.Override,
		RegisteredAt: e.RegisteredAt, Registrant: e.Registrant, Metadata: e.Metadata, Imported: e.Imported,
		HomePageURL: e.HomePageURL, StatusPageURL: e.StatusPageURL, HealthCheckURL: cmp.Or(e.SecureHealthCheckURL, e.HealthCheckURL),
	}
	if e.Overridden != nil {
		instance.Overridden = new(a.overrideNote(e.Key, e.Instance, *e.Overridden).event())
	}
	for _, service := range e.Services {
		trouble := placer.trouble(service, e.Key)
		instance.Routed = instance.Routed || trouble.Routed()
		instance.Reason, instance.Suspect = cmp.Or(instance.Reason, trouble.Reason), cmp.Or(instance.Suspect, trouble.Suspect)
		instance.Avoided = instance.Avoided || trouble.Avoided
		if trouble.Routed() && placer.endpoints[service] == 1 {
			instance.LastIn = append(instance.LastIn, service)
		}
	}
	if lease, live := a.opts.Registry.Lease(e.Key); live {
		instance.Lease = Lease{
			Interval: words.SecondsOf(lease.Interval), Duration: words.SecondsOf(lease.Duration), RenewedAgo: words.SecondsOf(lease.RenewedAgo), Silent: e.Silent,
		}
		if !lease.Deadline.IsZero() {
			instance.Lease.Left = new(words.SecondsOf(time.Until(lease.Deadline)))
		}
		if lease.Hold != nil {
			instance.Lease.Held, instance.Lease.HeldUntil = lease.Hold.Reason.Explain(), lease.Hold.Until
		}
	}
	return instance
}
