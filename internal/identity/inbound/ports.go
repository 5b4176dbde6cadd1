// Package inbound keeps each sidecar's inbound port in the metadata of its application's lease.
//
// A port belongs to an app at an address, and not to an instance id, which may change at each start. It is added to
// a registration before that is stored, so no caller ever sees the instance without it. Leases carry it to the disk
// and to other nodes, which learn it from them.
//
// Lock order: the registry's lock, then Ports.mu.
package inbound

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

const (
	// sinceLabel orders the declarations for one address, and tells them from a port that an application registers itself.
	sinceLabel = "rollcall.inbound-since"

	// MaxAddresses is the most that one sidecar may declare.
	MaxAddresses    = 64
	maxDeclarations = 1_000_000
	// unusedLife is how long a declaration lasts with neither its sidecar nor a lease.
	unusedLife = 72 * time.Hour
	// labelPause spaces the passes over the registry while many sidecars start.
	labelPause = 100 * time.Millisecond
	retryPause = time.Second
)

// Sidecar is what a sidecar says of its listener.
type Sidecar struct {
	// Addresses are those under which the application may register, and Port is open on each.
	Addresses []netip.Addr `json:"addresses"`
	AppPort   uint16       `json:"appPort"`
	Port      uint16       `json:"port"`
	// SelfRegistered says that the application's registration has Port already, as an agent's does. Such a port is not
	// kept, so that it ends with the sidecar.
	SelfRegistered bool `json:"selfRegistered,omitempty"`
}

// Targets are the places where an app's instance behind it may register.
func (s Sidecar) Targets(app string) []Target {
	targets := make([]Target, len(s.Addresses))
	for i, ip := range s.Addresses {
		targets[i] = Target{app, netip.AddrPortFrom(ip.Unmap().WithZone(""), s.AppPort)}
	}
	return targets
}

// Target is a lower-case app at its own address.
type Target struct {
	App     string         `json:"app"`
	Address netip.AddrPort `json:"address"`
}

// Declaration is a target's inbound port. Of two, the one with the later Since counts.
type Declaration struct {
	Target
	// Port is 0 once it has been withdrawn.
	Port uint16 `json:"port"`
	// Since is in epoch milliseconds.
	Since int64 `json:"since"`
	// Used is when its sidecar or its lease was last seen.
	Used time.Time `json:"used"`
}

func (d Declaration) labels() map[string]string {
	port := ""
	if d.Port != 0 {
		port = strconv.Itoa(int(d.Port))
	}
	return map[string]string{workload.InboundPortLabel: port, sinceLabel: strconv.FormatInt(d.Since, 10)}
}

// Ports holds the declarations. It is safe for concurrent use.
type Ports struct {
	onChange func()
	stale    chan struct{}

	mu       sync.Mutex
	declared map[Target]Declaration
	// leases counts the live ones that carry a declaration.
	leases map[Target]int
}

// New returns empty Ports. onChange is called when All has something new, and must be quick.
func New(onChange func()) *Ports {
	return &Ports{onChange: onChange, stale: make(chan struct{}, 1), declared: map[Target]Declaration{}, leases: map[Target]int{}}
}

// Declare returns the declarations that are new.
func (p *Ports) Declare(app string, sidecar Sidecar) (changed []Declaration, err error) {
	if sidecar.Port == 0 || sidecar.AppPort == 0 || sidecar.Port == sidecar.AppPort {
		return nil, errors.New("it needs two different ports")
	} else if len(sidecar.Addresses) == 0 || len(sidecar.Addresses) > MaxAddresses {
		return nil, fmt.Errorf("it needs from 1 to %d addresses that other hosts can reach", MaxAddresses)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.declared) >= maxDeclarations {
		return nil, fmt.Errorf("the server holds %d inbound ports, and takes no more", maxDeclarations)
	}
	kept := sidecar.Port
	if sidecar.SelfRegistered {
		kept = 0 // an earlier sidecar's port would replace the one that is registered
	}
	for _, target := range sidecar.Targets(app) {
		if d, isNew := p.set(target, kept); isNew {
			changed = append(changed, d)
		}
	}
	return changed, nil
}

// Withdraw ends those of an app's declarations that pass a test, and returns them.
func (p *Ports) Withdraw(app string, chosen func(Target) bool) (changed []Declaration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for target, d := range p.declared {
		if target.App == app && d.Port != 0 && chosen(target) {
			d, _ = p.set(target, 0)
			changed = append(changed, d)
		}
	}
	return changed
}

func (p *Ports) set(target Target, port uint16) (d Declaration, isNew bool) {
	d = p.declared[target]
	if isNew = d.Port != port; isNew {
		d = Declaration{Target: target, Port: port, Since: max(time.Now().UnixMilli(), d.Since+1)}
		wait.Wake(p.stale)
		p.onChange()
	} else if port == 0 {
		return d, false
	}
	d.Used = time.Now()
	p.declared[target] = d
	return d, isNew
}

// Adopt merges declarations from another node, or from before a restart.
func (p *Ports) Adopt(declarations []Declaration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, d := range declarations {
		if p.adopt(d) {
			wait.Wake(p.stale)
		}
	}
}

func (p *Ports) adopt(d Declaration) (changed bool) {
	held, known := p.declared[d.Target]
	used := wait.Later(held.Used, d.Used)
	if changed = d.Since > held.Since || d.Since == held.Since && d.Port > held.Port; changed {
		held = d
		p.onChange()
	}
	if held.Used = used; known || changed && len(p.declared) < maxDeclarations {
		p.declared[d.Target] = held
	}
	return changed
}

// All is in no order.
func (p *Ports) All() (all []Declaration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, d := range p.declared {
		all = append(all, d)
	}
	return all
}

// Leased reports whether a sidecar's application is registered with the sidecar's port.
func (p *Ports) Leased(app string, sidecar Sidecar) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(sidecar.Targets(app), func(target Target) bool {
		return p.leases[target] > 0 && p.declared[target].Port == sidecar.Port
	})
}

// InForce lists the targets that are registered with a port which was declared before a time.
func (p *Ports) InForce(before time.Time) (targets []Target) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for target := range p.leases {
		if d := p.declared[target]; d.Port != 0 && d.Since < before.UnixMilli() {
			targets = append(targets, target)
		}
	}
	return targets
}

// targetOf matches no instance that has TLS of its own, since a sidecar forwards in plain text.
func targetOf(instance *registry.Instance) Target {
	host, _ := address.ParseHost(instance.IPAddr)
	if port := instance.Port.Number; instance.Port.Enabled && !instance.SecurePort.Enabled && port == int(uint16(port)) {
		return Target{strings.ToLower(instance.App), netip.AddrPortFrom(host.IP, uint16(port))}
	}
	return Target{}
}

// declarationOn reads back what labels wrote.
func declarationOn(entry *registry.Entry) (d Declaration, carried bool) {
	if entry == nil || entry.Metadata.Get(sinceLabel) == "" {
		return d, false
	}
	since, _ := strconv.ParseInt(entry.Metadata.Get(sinceLabel), 10, 48) // out of range, it is the largest
	port, _ := address.ParsePort(entry.Metadata.Get(workload.InboundPortLabel))
	d = Declaration{Target: targetOf(entry.Instance), Port: port, Since: since, Used: time.Now()}
	return d, d.Address.IsValid()
}

func (p *Ports) declarationFor(instance *registry.Instance) (d Declaration, found bool) {
	if len(p.declared) > 0 {
		d, found = p.declared[targetOf(instance)]
	}
	return d, found
}

// Label is the registry's Options.Label.
func (p *Ports) Label(instance *registry.Instance) registry.Metadata {
	p.mu.Lock()
	defer p.mu.Unlock()
	if d, _ := p.declarationFor(instance); d.Port != 0 {
		return instance.Metadata.With(d.labels())
	}
	return instance.Metadata
}

// correction returns the labels that a lease should have and lacks, or nil.
func (p *Ports) correction(entry *registry.Entry) map[string]string {
	d, found := p.declarationFor(entry.Instance)
	if !found {
		return nil
	}
	if has, _ := declarationOn(entry); has.Port != d.Port {
		return d.labels()
	}
	return nil
}

// Follow learns declarations from a registry's leases, for as long as that lives.
func (p *Ports) Follow(source *registry.Registry) {
	source.Follow(func(entries []*registry.Entry) {
		for _, entry := range entries {
			p.note(nil, entry)
		}
	}, func(event registry.Event) { p.note(event.Before, event.After) })
}

func (p *Ports) note(before, after *registry.Entry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if d, carried := declarationOn(before); carried {
		p.adopt(d)
		if p.leases[d.Target]--; p.leases[d.Target] == 0 {
			delete(p.leases, d.Target)
		}
	}
	if d, carried := declarationOn(after); carried {
		p.adopt(d)
		p.leases[d.Target]++
	}
	if after != nil && p.correction(after) != nil {
		wait.Wake(p.stale)
	}
}

// Run labels the leases and pods that began before their port was declared, or at a node that did not know of it.
func (p *Ports) Run(ctx context.Context, source *registry.Registry) {
	hourly := time.NewTicker(time.Hour)
	defer hourly.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-hourly.C:
			p.forgetUnused()
		case <-p.stale:
			if !p.correct(ctx, source) && wait.For(ctx, retryPause) {
				wait.Wake(p.stale)
			}
			wait.For(ctx, labelPause)
		}
	}
}

// correct edits leases side by side, so that they share writes to the disk.
func (p *Ports) correct(ctx context.Context, source *registry.Registry) (done bool) {
	var edits errgroup.Group
	edits.SetLimit(32)
	for _, entry := range source.Entries() {
		p.mu.Lock()
		labels := p.correction(entry)
		p.mu.Unlock()
		if labels != nil && ctx.Err() == nil {
			if source.RelabelImports(entry.Key); entry.Imported != "" {
				continue
			}
			edits.Go(func() error {
				err := source.EditMetadata(ctx, entry.Key, labels, registry.Origin{Source: registry.FromClient, Actor: "sidecar"})
				if errors.Is(err, registry.ErrNotFound) {
					return nil
				}
				return err
			})
		}
	}
	return edits.Wait() == nil
}

func (p *Ports) forgetUnused() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for target, d := range p.declared {
		if p.leases[target] == 0 && time.Since(d.Used) > unusedLife {
			delete(p.declared, target)
			p.onChange()
		}
	}
}
