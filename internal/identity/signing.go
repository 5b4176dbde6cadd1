package identity

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
)

const (
	// reconnectTime is how long after a node's start the running sidecars need to report to it.
	reconnectTime = 3 * time.Second
	// A node replaces a root of its own making when this much of its life is left.
	rootMargin = rootLifetime / 10
)

// signing is a node's keys.
type signing struct {
	// issuers are the one that signs, if any, and then any that is to follow it.
	issuers []*issuer
	// waitingSince is when the newest began to wait for its root to be held.
	waitingSince time.Time
	problem      error
}

func (s *signing) newest() *issuer {
	if len(s.issuers) == 0 {
		return nil
	}
	return s.issuers[len(s.issuers)-1]
}

// signer is the newest issuer whose certificates sidecars accept, or nil.
func (s *signing) signer(r records) *issuer {
	for _, i := range slices.Backward(s.issuers) {
		if root := r.roots[i.rootID()]; r.trusts(root) && root.Held && root.Born >= r.rotation.reissueBefore() && i.expires().After(time.Now()) {
			return i
		}
	}
	return nil
}

// tendIssuers takes this node's keys one step toward a single one whose root is held.
func (a *Authority) tendIssuers(ctx context.Context) error {
	r := readRecords(a.opts.Decisions)
	if !a.wanted.Load() && len(r.trusted()) == 0 && a.signing.newest() == nil {
		return nil
	}
	if err := a.chooseIssuers(ctx, r); err != nil {
		return err
	}
	var faults error
	for _, i := range a.signing.issuers {
		faults = errors.Join(faults, a.publish(ctx, r, i))
	}
	return faults
}

// chooseIssuers keeps the issuer that signs and the one that should, and forgets the keys of all others.
func (a *Authority) chooseIssuers(ctx context.Context, r records) (err error) {
	a.mu.Lock()
	wanted := a.supplied
	a.mu.Unlock()
	supplied, born := wanted != nil, max(time.Now().UnixMilli(), r.rotation.Before)
	if supplied && wanted.born == 0 {
		wanted.born = born
	} else if !supplied {
		wanted = a.signing.newest()
		if wanted == nil || wanted.born < r.rotation.Before || time.Until(wanted.expires()) < rootMargin {
			if wanted, err = newIssuer(a.opts.TrustDomain, born); err != nil {
				return err
			}
		}
	}
	issuers := []*issuer{wanted}
	if signer := a.signing.signer(r); signer != nil && signer.rootID() != wanted.rootID() {
		issuers = []*issuer{signer, wanted}
	}
	if slices.Equal(issuers, a.signing.issuers) {
		return nil
	}
	if !supplied {
		// A key that cannot be saved is used all the same: the node makes another at its next start.
		if err := keyFile(a.opts.KeyFile).write(ctx, issuers); err != nil {
			a.opts.Log.Error("cannot save the signing key", zap.Error(err))
		}
	}
	a.signing.issuers = issuers
	return nil
}

// publish keeps an issuer's root in the bundle for longer than a new certificate lasts, and marks it once it is held.
func (a *Authority) publish(ctx context.Context, r records, i *issuer) error {
	before, known := r.roots[i.rootID()]
	root := before
	if !known {
		root.Root = Root{ID: i.rootID(), PEM: string(EncodeCertificates(i.root())), Born: i.born}
	}
	if root.Born < r.rotation.retireBefore() {
		return fmt.Errorf("a rotation has retired the root of %s; replace that file and the key", a.opts.IssuerCert)
	}
	if !r.trusts(root) {
		root.Held, a.signing.waitingSince = false, time.Now()
	}
	if time.Until(root.Until) < a.opts.Lifetime*3/2 {
		root.Until, root.Node = time.Now().Add(2*a.opts.Lifetime).UTC().Truncate(time.Millisecond), a.opts.Cluster.Name()
	}
	if !root.Held {
		// The first root of all has nobody to wait for.
		if root.Held = !r.anyHeld() && !a.holders.anyVerifies() || r.trusts(before) && a.isHeld(ctx, r, root.ID); root.Held {
			a.opts.Log.Info("signing under a new root", zap.String("root", root.ID))
		}
	}
	if root == before {
		return nil
	}
	return decideAtOnce(a.opts.Decisions, r.nameFor(root.ID), root.Until.UnixMilli(), root)
}

// isHeld waits for every sidecar while the node has another root to sign under. A node that has none is holding up
// new sidecars, so it does not wait for those that are silent, nor for long for anyone.
func (a *Authority) isHeld(ctx context.Context, r records, id string) bool {
	if a.signing.waitingSince.IsZero() {
		a.signing.waitingSince = time.Now()
	}
	if time.Since(a.started) < reconnectTime {
		return false
	}
	urgent := a.signing.signer(r) == nil
	if urgent && time.Since(a.signing.waitingSince) > longestSilence {
		return true
	}
	_, unanswered := a.survey(ctx, nil)
	if len(unanswered) > 0 && (!urgent || time.Since(a.signing.waitingSince) < a.holders.silence) {
		return false
	}
	return !slices.ContainsFunc(a.holders.list(), func(h Holder) bool {
		return h.lacks(id) && (!urgent || !h.Silent)
	})
}
