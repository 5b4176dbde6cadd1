// Package wait holds the small ways of waiting, on time and on channels, that the other packages share.
package wait

import (
	"context"
	"sync"
	"time"
)

// For reports whether the time passed before ctx was done.
func For(ctx context.Context, length time.Duration) bool {
	if length <= 0 {
		return ctx.Err() == nil // under synctest, timers that are already due crash the race detector: golang/go#78156
	}
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}

// Until reports whether a channel was closed or signalled before ctx was done.
func Until(ctx context.Context, event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	case <-ctx.Done():
		return false
	}
}

// Closed reports whether a channel on which nothing is sent has been closed.
func Closed(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	default:
		return false
	}
}

// Wake signals a channel with room for one. Signals that nobody has taken yet merge.
func Wake(sleeper chan<- struct{}) {
	select {
	case sleeper <- struct{}{}:
	default:
	}
}

// Replace puts a value in a channel with room for one, in place of any that is there. It is for a single sender.
func Replace[T any](newest chan T, value T) {
	select {
	case <-newest:
	default:
	}
	newest <- value
}

// Milestone happens once, however often Reach is called.
type Milestone struct {
	Reached <-chan struct{}
	Reach   func()
}

// NewMilestone returns one that has not been reached.
func NewMilestone() Milestone {
	reached := make(chan struct{})
	return Milestone{reached, sync.OnceFunc(func() { close(reached) })}
}

// Broadcast wakes all who wait for the next change. Its owner's lock guards it, and its zero value is ready.
type Broadcast struct{ next chan struct{} }

// Next is closed by the next Send.
func (b *Broadcast) Next() <-chan struct{} {
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

// Send costs nothing if nobody waits.
func (b *Broadcast) Send() {
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
