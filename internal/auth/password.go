package auth

import (
	"context"
	"crypto/sha256"
	"net/netip"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/rollcall-mesh/rollcall/internal/auth/access"
	"github.com/rollcall-mesh/rollcall/internal/quota"
)

const (
	// maxPasswordWait is how long a first check may queue before the caller is told to try again.
	maxPasswordWait = 15 * time.Second
	// maxWrongGuesses bounds the memory of wrong passwords, which spares a fleet with a stale one the queue.
	maxWrongGuesses = 64
)

type digest = [sha256.Size]byte

// password is a bcrypt hash and what has been learned about it. Only one text matches a hash,
// so once that has been seen neither right nor wrong guesses need bcrypt again.
type password struct {
	hash  []byte
	right atomic.Pointer[digest]
	// learned is closed when right is set.
	learned chan struct{}

	mu    sync.Mutex
	wrong map[digest]bool
}

func newPassword(hash []byte) *password {
	return &password{hash: hash, learned: make(chan struct{}), wrong: map[digest]bool{}}
}

// fingerprint is salted with the hash, so timing a comparison of two tells a caller nothing.
func (p *password) fingerprint(guess string) digest {
	var buffer [access.BcryptLength + access.MaxPassword]byte
	return sha256.Sum256(append(append(buffer[:0], p.hash...), guess...))
}

// recall answers without bcrypt, if it can.
func (p *password) recall(guess string) (matches, known bool) {
	// bcrypt reads 72 bytes and repeats a shorter text after a NUL, so these would be second spellings.
	if len(guess) > access.MaxPassword || strings.Contains(guess, "\x00") {
		return false, true
	}
	fingerprint := p.fingerprint(guess)
	if right := p.right.Load(); right != nil {
		return *right == fingerprint, true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return false, p.wrong[fingerprint]
}

func (p *password) learn(guess string, matches bool) {
	fingerprint := p.fingerprint(guess)
	if matches {
		if p.right.CompareAndSwap(nil, &fingerprint) {
			close(p.learned)
		}
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.wrong) >= maxWrongGuesses {
		clear(p.wrong)
	}
	p.wrong[fingerprint] = true
}

// checker rations bcrypt: it gets half the cores at most, and source addresses take turns at them.
type checker struct {
	compare func(hash, guess []byte) error
	cores   chan struct{}

	mu    sync.Mutex
	turns map[netip.Addr]*turn
}

// turn lets one of a source's checks at a time queue for a core.
type turn struct {
	held    chan struct{}
	waiting int
}

func newChecker() *checker {
	return &checker{
		compare: bcrypt.CompareHashAndPassword,
		cores:   make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)),
		turns:   map[netip.Addr]*turn{},
	}
}

// match returns the password that a guess matches.
func (c *checker) match(ctx context.Context, passwords []*password, guess string, from netip.Addr) (*password, error) {
	for _, p := range passwords {
		if matches, _ := p.recall(guess); matches {
			return p, nil
		}
	}
	for _, p := range passwords {
		if _, known := p.recall(guess); !known {
			c.check(ctx, p, guess, from)
		}
		if matches, known := p.recall(guess); matches {
			return p, nil
		} else if !known {
			return nil, errBusy
		}
	}
	return nil, errWrongSecret
}

// check makes a guess known, unless it gives up waiting.
func (c *checker) check(ctx context.Context, p *password, guess string, from netip.Addr) {
	ctx, cancel := context.WithTimeout(ctx, maxPasswordWait)
	defer cancel()
	held, leave := c.join(quota.CallerAt(from))
	defer leave()
	for _, slots := range []chan struct{}{held, c.cores} {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-p.learned:
			return
		case <-ctx.Done():
			return
		}
	}
	if _, known := p.recall(guess); !known {
		p.learn(guess, c.compare(p.hash, []byte(guess)) == nil)
	}
}

func (c *checker) join(source netip.Addr) (held chan struct{}, leave func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.turns[source]
	if t == nil {
		t = &turn{held: make(chan struct{}, 1)}
		c.turns[source] = t
	}
	t.waiting++
	return t.held, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if t.waiting--; t.waiting == 0 {
			delete(c.turns, source)
		}
	}
}
