package quota

import (
	"context"
	"net/netip"
	"sync"
)

// MaxPerConnection is the most bytes that one connection may hold of a pool.
const MaxPerConnection = 256 << 20

// Connection is one connection's part of a pool of memory.
type Connection struct {
	Pool *Pool
	From netip.Addr
	// Free is how much the connection holds before it draws on the pool. Ordinary requests stay within it,
	// so they are served even when others from the same address have used up the pool.
	Free int64
	// OnRefusal, if set, is told of each claim that is refused.
	OnRefusal func(from netip.Addr, err error)

	mu   sync.Mutex
	held int64
}

func (c *Connection) take(amount int64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	after := c.held + amount
	if after > MaxPerConnection {
		return c.Pool.exceeded("this would pass one connection's limit of %s", MaxPerConnection)
	}
	if drawn := max(after, c.Free) - max(c.held, c.Free); drawn != 0 {
		if err := c.Pool.Take(c.From, drawn); err != nil {
			return err
		}
	}
	c.held = after
	return nil
}

// Claim starts a claim on nothing.
func (c *Connection) Claim() *Claim { return &Claim{of: c} }

// Claim is the bytes that one request or stream holds. A nil Claim has no limit, and a released one takes no more.
type Claim struct {
	of *Connection

	mu       sync.Mutex
	held     int64
	released bool
}

// Grow adds to the claim, or returns an *Error and leaves it as it was.
func (c *Claim) Grow(bytes int) error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.resize(c.held + int64(bytes))
}

// Resize is Grow to a total. Shrinking always succeeds.
func (c *Claim) Resize(bytes int) error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.resize(int64(bytes))
}

func (c *Claim) resize(bytes int64) (err error) {
	if c.released {
		return context.Canceled
	}
	if bytes != c.held {
		if err = c.of.take(bytes - c.held); err == nil {
			c.held = bytes
		} else if c.of.OnRefusal != nil {
			c.of.OnRefusal(c.of.From, err)
		}
	}
	return err
}

// Release gives everything back.
func (c *Claim) Release() {
	if c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		_ = c.resize(0) // shrinking
		c.released = true
	}
}

// Detached starts a claim of the same caller, for memory that outlives the request or stream.
func (c *Claim) Detached() *Claim {
	if c == nil {
		return nil
	}
	return (&Connection{Pool: c.of.Pool, From: c.of.From, OnRefusal: c.of.OnRefusal}).Claim()
}

type claimKey struct{}

// With gives the handlers of a request or stream its claim.
func With(ctx context.Context, claim *Claim) context.Context {
	return context.WithValue(ctx, claimKey{}, claim)
}

// From returns the claim that With gave, or nil.
func From(ctx context.Context) *Claim {
	claim, _ := ctx.Value(claimKey{}).(*Claim)
	return claim
}

// Reserve claims memory that a handler is about to take for its reply, until it returns. The writer is the
// handler's http.ResponseWriter. One that has no Reserve method has no limit.
func Reserve(writer any, bytes int) error {
	if limited, ok := writer.(interface{ Reserve(int) error }); ok {
		return limited.Reserve(bytes)
	}
	return nil
}
