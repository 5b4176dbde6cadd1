package registry

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/quota"
)

// MaxServices bounds the names that instances can serve. Each is a cluster of about 40 kB in a proxy that has them all.
const MaxServices = 20_000

const (
	// What an instance takes in memory, with its copies in the catalog, the store and Eureka's encoded lists.
	instanceBytes = 1 << 10
	textGrowth    = 4
	serviceBytes  = 256
	// endedFor is how long Eureka's deltas keep an instance that has ended.
	endedFor = 3 * time.Minute
)

// capacity counts what the registry holds against the addresses that registered it. The registry's lock guards it.
type capacity struct {
	instances, services, bytes *quota.Pool
	// served has each service's number of instances, and the address that is charged for it: its first registrant.
	served map[string]charge
	// ended has the bytes of ended instances that have not registered again, and endings lists them oldest first.
	ended   map[Key]*ending
	endings []*ending
}

type charge struct {
	to     netip.Addr
	amount int64
}

type ending struct {
	charge
	key   Key
	until time.Time
}

func newCapacity(maxInstances int, memory int64) capacity {
	counted := func(name string, limit int) *quota.Pool {
		return &quota.Pool{Name: name, Limit: int64(limit), Little: max(int64(limit)/100, 8)}
	}
	return capacity{
		served:    map[string]charge{},
		ended:     map[Key]*ending{},
		instances: counted("instances (max-instances)", maxInstances),
		services:  counted("services", MaxServices),
		bytes:     quota.Bytes("instances", memory/3),
	}
}

// admit says whether there is room for a registration from an address. The caller holds the registry's lock.
func (r *Registry) admit(instance *Instance, from string) error {
	c, addr, services := &r.capacity, registrantAt(from), r.opts.Naming.Services(instance)
	var newServices int64
	for _, name := range services {
		if c.served[name].amount == 0 {
			newServices++
		}
	}
	newInstances, newBytes := int64(1), bytesOf(instance, instance.Metadata, services)
	if l := r.leases[instance.Key]; l != nil {
		newInstances, newBytes = 0, newBytes-l.entry.bytes()
	} else {
		if ended := c.ended[instance.Key]; ended != nil {
			newBytes -= ended.amount
		}
		newBytes -= lapsedCharge(r.recordLocked(instance.Key)).amount
	}
	c.forgetEnded(time.Now())
	return full(cmp.Or(c.instances.Check(addr, newInstances), c.services.Check(addr, newServices), c.bytes.Check(addr, newBytes)))
}

// admitLapsed says whether there is room for a record that has no lease to replace another.
func (r *Registry) admitLapsed(current, next Record) error {
	wanted := lapsedCharge(next)
	return full(r.capacity.bytes.Check(wanted.to, wanted.amount-lapsedCharge(current).amount))
}

// lapsedCharge is for a record that keeps its registration with no lease. Nothing else then has a copy.
func lapsedCharge(record Record) charge {
	instance := record.Registration.Instance
	if instance == nil {
		return charge{}
	}
	bytes := bytesOf(instance, instance.Metadata, nil) / textGrowth
	for name, edit := range record.Edits {
		bytes += int64(len(name) + len(edit.Value))
	}
	return charge{registrantAt(record.Registration.From), bytes}
}

// countLapsed follows the records of ended leases as they are kept (+1) and dropped (-1).
func (c *capacity) countLapsed(record Record, sign int64) {
	lapsed := lapsedCharge(record)
	c.bytes.Add(lapsed.to, sign*lapsed.amount)
}

// admitEdit says whether there is room for an instance's metadata to be edited.
func (r *Registry) admitEdit(key Key, values map[string]string) error {
	entry := r.Registered(key)
	if entry == nil {
		return nil
	}
	growth := entry.Metadata.With(values).Size() - entry.Metadata.Size()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.capacity.forgetEnded(time.Now())
	return full(r.capacity.bytes.Check(registrantAt(entry.Registrant), int64(growth)*textGrowth))
}

func full(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrFull, cause)
}

// note follows the feed, so it counts what was stored or mirrored too, whatever the limits.
func (c *capacity) note(event Event) {
	if after := event.After; after != nil {
		c.count(after, +1)
		c.forget(c.ended[after.Key])
		if len(c.endings) > 2*len(c.ended) { // or instances that keep returning would each leave many, charged to nobody
			c.endings = slices.Clone(slices.DeleteFunc(c.endings, func(e *ending) bool { return c.ended[e.key] != e }))
		}
	}
	if before := event.Before; before != nil {
		if c.count(before, -1); event.After == nil {
			c.forgetEnded(event.At)
			e := &ending{charge{registrantAt(before.Registrant), before.bytes()}, before.Key, event.At.Add(endedFor)}
			c.bytes.Add(e.to, e.amount)
			c.ended[e.key], c.endings = e, append(c.endings, e)
		}
	}
}

func (c *capacity) count(entry *Entry, sign int64) {
	addr := registrantAt(entry.Registrant)
	c.instances.Add(addr, sign)
	c.bytes.Add(addr, sign*entry.bytes())
	for _, name := range entry.Services {
		service, known := c.served[name]
		if !known {
			service.to = addr
			c.services.Add(addr, +1)
		}
		if service.amount += sign; service.amount > 0 {
			c.served[name] = service
		} else {
			delete(c.served, name)
			c.services.Add(service.to, -1)
		}
	}
}

func (c *capacity) forgetEnded(now time.Time) {
	for ; len(c.endings) > 0 && !now.Before(c.endings[0].until); c.endings = c.endings[1:] {
		c.forget(c.endings[0])
	}
}

func (c *capacity) forget(e *ending) {
	if e != nil && c.ended[e.key] == e {
		delete(c.ended, e.key)
		c.bytes.Add(e.to, -e.amount)
	}
}

// registrantAt takes all registrants of unknown address as one.
func registrantAt(from string) netip.Addr {
	addr, _ := netip.ParseAddr(from)
	return addr
}

func (e *Entry) bytes() int64 { return bytesOf(e.Instance, e.Metadata, e.Services) }

func bytesOf(instance *Instance, metadata Metadata, services []string) int64 {
	return int64(instanceBytes + textOf(instance, metadata)*textGrowth + len(services)*serviceBytes)
}

// TextSize is the length of all that a client or an operator wrote into the entry.
func (e *Entry) TextSize() int { return textOf(e.Instance, e.Metadata) }

func textOf(i *Instance, metadata Metadata) int {
	text := metadata.Size() + i.DataCenter.Metadata.Size()
	for _, field := range [...]string{
		i.App, i.ID, i.HostName, i.IPAddr, i.SID, i.DataCenter.Name, i.AppGroupName, i.ASGName,
		i.HomePageURL, i.StatusPageURL, i.HealthCheckURL, i.SecureHealthCheckURL, i.VIPAddress, i.SecureVIPAddress,
	} {
		text += len(field)
	}
	return text
}
