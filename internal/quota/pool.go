// Package quota bounds what callers can make a node hold. Limits on single inputs multiply, so each kind of thing
// also has a Pool with a total for the node, of which no one caller can take all. A Connection is one connection's
// part of a pool, and a Claim is what one request or stream holds of that.
//
// Locks are taken in the order Claim, Connection, Pool.
package quota

import (
	"fmt"
	"net/netip"
	"sync"
)

// Pool is a node's total of one kind of thing. Its last tenth is kept for callers that hold little.
type Pool struct {
	// Name completes "the limit of 1000 …" in errors.
	Name string
	// InBytes has errors show amounts in MiB.
	InBytes bool
	Limit   int64
	// Little is the most that a caller may hold and still draw on the last tenth.
	Little int64

	mu       sync.Mutex
	used     int64
	byCaller map[netip.Addr]int64
}

// Bytes returns a pool of memory for a purpose, such as "requests being read".
func Bytes(purpose string, limit int64) *Pool {
	return &Pool{Name: "for " + purpose, InBytes: true, Limit: limit, Little: limit / 100}
}

// Error says which limit was reached.
type Error struct{ message string }

func (e *Error) Error() string { return e.message }

func (p *Pool) exceeded(format string, limit int64) error {
	amount := fmt.Sprint(limit)
	if p.InBytes {
		amount = fmt.Sprint(limit>>20, " MiB")
	}
	return &Error{fmt.Sprintf(format, amount+" "+p.Name)}
}

// CallerAt groups the addresses that one host can pick from freely.
func CallerAt(addr netip.Addr) netip.Addr {
	if addr = addr.Unmap(); addr.Is6() {
		return netip.PrefixFrom(addr, 64).Masked().Addr()
	}
	return addr
}

// Take adds to what the caller at an address holds, or returns an *Error. A negative amount always succeeds.
func (p *Pool) Take(from netip.Addr, amount int64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.check(from, amount)
	if err == nil {
		p.add(from, amount)
	}
	return err
}

// Check returns what Take would, and takes nothing.
func (p *Pool) Check(from netip.Addr, amount int64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.check(from, amount)
}

// Add records what a caller holds already or has given back, whatever the limits.
func (p *Pool) Add(from netip.Addr, amount int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.add(from, amount)
}

func (p *Pool) check(from netip.Addr, amount int64) error {
	switch after := p.used + amount; {
	case amount <= 0 || after <= p.Limit-p.Limit/10:
		return nil
	case after > p.Limit:
		return p.exceeded("this would pass the node's limit of %s", p.Limit)
	case p.byCaller[CallerAt(from)]+amount > p.Little:
		return p.exceeded("the node is near its limit of %s, and keeps the rest for addresses that hold less", p.Limit)
	default:
		return nil
	}
}

func (p *Pool) add(from netip.Addr, amount int64) {
	if p.byCaller == nil {
		p.byCaller = map[netip.Addr]int64{}
	}
	caller := CallerAt(from)
	p.used += amount
	if p.byCaller[caller] += amount; p.byCaller[caller] == 0 {
		delete(p.byCaller, caller)
	}
}
