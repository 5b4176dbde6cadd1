// Package load is the benchmark's clients: a made-up fleet, HTTP callers and xDS proxies. They share the cores
// with the server, so each does as little as it can while still checking what it is told.
package load

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

var (
	domains = strings.Fields("orders payments cart catalog search billing identity shipping pricing inventory reviews " +
		"notifications fraud ledger media loyalty checkout tax returns recommendations")
	kinds = strings.Fields("api service worker gateway query sync backend events admin store")
)

// longLease keeps an instance alive through a run with no heartbeats.
const longLease = time.Hour

// Shape is the size of a fleet.
type Shape struct {
	Instances, Services int
	// Lease is that of the Steady instances. By default it outlasts the run, and Interval is a third of it.
	Lease, Interval time.Duration
	// Labels is how many metadata entries of about 100 bytes each instance has beyond the usual five.
	Labels int
}

// Instance is a Spring Boot service in a pod. Its address is on loopback, and nothing listens there.
type Instance struct {
	Service, ID, IP string
	Lease, Interval time.Duration
	serial, labels  int
}

// Change is a registration or a cancel.
type Change struct {
	Instance
	Cancel bool
}

// Population is what a registry should hold. The same Shape always gives the same instances and changes.
type Population struct {
	Services []string
	// Steady instances are never cancelled.
	Steady []Instance
	// Abandoned instances are what Abandon has set aside.
	Abandoned []Instance

	shape  Shape
	serial int
	// passing is the tenth that changes replace, oldest first.
	passing  []Instance
	replaced bool
}

// NewPopulation spreads instances as real fleets do: a few large services and many small ones.
func NewPopulation(shape Shape) *Population {
	p, random := &Population{shape: shape}, rand.New(rand.NewPCG(1, 2))
	for i := range shape.Services {
		name := domains[i%len(domains)] + "-" + kinds[i/len(domains)%len(kinds)]
		if round := i / (len(domains) * len(kinds)); round > 0 {
			name += "-v" + strconv.Itoa(round+1)
		}
		p.Services = append(p.Services, name)
	}
	sizes := rand.NewZipf(random, 1.01, 1+float64(shape.Services)/25, uint64(shape.Services-1))
	all := make([]Instance, shape.Instances)
	for i := range all {
		service := i
		if i >= shape.Services {
			service = int(sizes.Uint64())
		}
		all[i] = p.NewInstance(p.Services[service])
	}
	random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	p.passing, p.Steady = slices.Clone(all[:len(all)/10]), all[len(all)/10:]
	for i := range p.Steady {
		p.Steady[i].Lease, p.Steady[i].Interval = cmp.Or(shape.Lease, longLease), shape.Interval
	}
	return p
}

// NewInstance returns an instance with an address of its own. It is not one of All.
func (p *Population) NewInstance(service string) Instance {
	p.serial++
	// The odd multipliers scatter the pod's name as Kubernetes does, and keep it unique.
	return Instance{
		Service: service,
		ID:      fmt.Sprintf("%s-%08x-%05x:%s:8080", service, uint32(len(service))*2654435761, p.serial*0x9e377%(1<<20), service),
		IP:      fmt.Sprintf("127.%d.%d.%d", 10+p.serial/(250*250), p.serial/250%250, 1+p.serial%250),
		Lease:   longLease,
		serial:  p.serial,
		labels:  p.shape.Labels,
	}
}

// All returns the instances after the changes so far.
func (p *Population) All() []Instance { return slices.Concat(p.Steady, p.passing, p.Abandoned) }

// Abandon sets aside whole services, large and small, that have half of the instances, and gives those another lease.
// No later change touches them.
func (p *Population) Abandon(lease time.Duration) {
	sizes, chosen, lead := map[string]int{}, map[string]bool{}, 0
	for _, instance := range p.All() {
		sizes[instance.Service]++
	}
	for _, name := range p.Services {
		if chosen[name] = lead <= 0; chosen[name] {
			lead += sizes[name]
		} else {
			lead -= sizes[name]
		}
	}
	setAside := func(instance Instance) bool {
		if chosen[instance.Service] {
			instance.Lease, instance.Interval = lease, 0
			p.Abandoned = append(p.Abandoned, instance)
		}
		return chosen[instance.Service]
	}
	p.Steady, p.passing = slices.DeleteFunc(p.Steady, setAside), slices.DeleteFunc(p.passing, setAside)
}

// Next returns the next change of a rolling deployment: a new instance comes, then an old one of its service goes.
func (p *Population) Next() Change {
	oldest := p.passing[0]
	if p.replaced = !p.replaced; p.replaced {
		p.passing = append(p.passing, p.NewInstance(oldest.Service))
		return Change{Instance: p.passing[len(p.passing)-1]}
	}
	p.passing = p.passing[1:]
	return Change{Instance: oldest, Cancel: true}
}

func (i Instance) dirty() string { return strconv.Itoa(1_700_000_000_000 + 7919*i.serial) }

// Path is the instance's own, from the server's root.
func (i Instance) Path() string { return "/eureka/apps/" + strings.ToUpper(i.Service) + "/" + i.ID }

// Registration has every field that Spring Cloud sends.
func (i Instance) Registration(t harness.T) Request {
	home := "http://" + i.IP + ":8080/"
	random := rand.New(rand.NewPCG(uint64(i.serial), 0))
	metadata := map[string]string{
		"management.port": "8080",
		"zone":            "eu-west-1" + string(rune('a'+i.serial%3)),
		"version":         fmt.Sprintf("%d.%d.%d", len(i.Service)%4, len(i.Service), i.serial%2),
		"team":            i.Service[:strings.IndexByte(i.Service, '-')],
		"startup":         i.dirty(),
	}
	for label := range i.labels {
		metadata[fmt.Sprint("example.com.label-", label)] = fmt.Sprintf("%016x", random.Uint64()) + strings.Repeat(" some text", 6)
	}
	app := strings.ToUpper(i.Service)
	body := harness.Instance{
		App: app, Addr: i.IP + ":8080", ID: i.ID, VIP: i.Service, Metadata: metadata, Interval: cmp.Or(i.Interval, i.Lease/3), Duration: i.Lease,
		Fields: map[string]any{
			"homePageUrl": home, "statusPageUrl": home + "actuator/info", "healthCheckUrl": home + "actuator/health",
			"secureVipAddress": i.Service, "overriddenStatus": "UNKNOWN", "countryId": 1, "sid": "na",
			"isCoordinatingDiscoveryServer": false, "lastUpdatedTimestamp": i.dirty(), "lastDirtyTimestamp": i.dirty(),
		},
	}.JSON(t)
	return NewRequest("POST", "/eureka/apps/"+app, body, "Content-Type: application/json", AcceptJSON)
}

// Heartbeat renews the instance's lease.
func (i Instance) Heartbeat(headers ...string) Request {
	return NewRequest("PUT", i.Path()+"?status=UP&lastDirtyTimestamp="+i.dirty(), "", append(headers, AcceptJSON)...)
}

// Request makes the change.
func (c Change) Request(t harness.T) Request {
	if c.Cancel {
		return NewRequest("DELETE", c.Path(), "", AcceptJSON)
	}
	return c.Registration(t)
}

// Requests returns the registration, or the cancel, of each instance.
func Requests(t harness.T, instances []Instance, cancel bool) []Request {
	requests := make([]Request, len(instances))
	for i, instance := range instances {
		requests[i] = Change{instance, cancel}.Request(t)
	}
	return requests
}
