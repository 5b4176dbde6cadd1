package protection

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
)

const (
	probeTimeout = time.Second
	probeEvery   = time.Minute
	maxProbes    = 128
)

// exposure is whether an application can be reached around its sidecar.
type exposure int

const (
	unchecked exposure = iota
	// open has a port of its own that accepts connections.
	open
	// closed has none, while its sidecar's port does accept them.
	closed
	// outOfReach accepts none on any port, so this node cannot tell what other machines can reach.
	outOfReach
	exposures
)

// process is one run of an application at one address.
type process struct {
	inbound netip.AddrPort
	since   int64
	// up is part of it because an application that is starting may not listen yet.
	up bool
}

func processOf(i catalog.GuardedInstance) process {
	return process{netip.AddrPortFrom(i.IP, i.Inbound), i.Since, i.Up}
}

type finding struct {
	exposure
	at time.Time
}

// prober connects to instances' ports, and sends nothing.
type prober struct {
	mu       sync.Mutex
	findings map[process]finding
}

func (p *prober) finding(i catalog.GuardedInstance) exposure {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.findings[processOf(i)].exposure
}

// keepFresh probes the instances that are new or due, and forgets those that have gone.
func (p *prober) keepFresh(ctx context.Context, services []catalog.Guarded) {
	var due []catalog.GuardedInstance
	present := map[process]bool{}
	p.mu.Lock()
	for _, service := range services {
		for _, i := range service.Instances {
			if key := processOf(i); !present[key] && time.Since(p.findings[key].at) >= probeEvery {
				due = append(due, i)
			}
			present[processOf(i)] = true
		}
	}
	maps.DeleteFunc(p.findings, func(key process, _ finding) bool { return !present[key] })
	p.mu.Unlock()
	p.probe(ctx, due)
}

func (p *prober) probe(ctx context.Context, instances []catalog.GuardedInstance) {
	var probing errgroup.Group
	probing.SetLimit(maxProbes)
	for _, i := range instances {
		if i.Inbound == 0 || ctx.Err() != nil {
			continue
		}
		probing.Go(func() error {
			if found := exposureOf(ctx, i); ctx.Err() == nil {
				p.note(processOf(i), found)
			}
			return nil
		})
	}
	_ = probing.Wait() // none returns an error
}

func (p *prober) note(of process, found exposure) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.findings == nil {
		p.findings = map[process]finding{}
	}
	p.findings[of] = finding{found, time.Now()}
}

func exposureOf(ctx context.Context, i catalog.GuardedInstance) exposure {
	accepts := func(port uint16) bool {
		conn, err := (&net.Dialer{Timeout: probeTimeout}).DialContext(ctx, "tcp", netip.AddrPortFrom(i.IP, port).String())
		if err == nil {
			_ = conn.Close() // nothing was sent
		}
		return err == nil
	}
	switch {
	case !i.IP.IsValid():
		return outOfReach
	case slices.ContainsFunc(i.Own, accepts):
		return open
	case accepts(i.Inbound):
		return closed
	default:
		return outOfReach
	}
}
