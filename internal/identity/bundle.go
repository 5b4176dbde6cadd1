package identity

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"time"
)

// Root is a public certificate that sidecars trust.
type Root struct {
	ID  string `json:"id"`
	PEM string `json:"pem"`
	// Born is when it was first published, in epoch milliseconds. A rotation replaces the roots born before it.
	Born int64 `json:"born"`
	// Until is no earlier than the expiry of any certificate under it. The node that signs with it keeps moving this
	// on, so the root of a node that has gone leaves the bundle by itself.
	Until time.Time `json:"until"`
	// Region is set for the root of another region.
	Region string `json:"region,omitempty"`
}

// Bundle is whom to trust.
type Bundle struct {
	TrustDomain string `json:"trustDomain"`
	// Roots are sorted by ID.
	Roots []Root `json:"roots"`
	// Certificates under a root born before ReissueBefore are to be replaced. Roots born before RetireBefore are
	// trusted no longer.
	ReissueBefore int64 `json:"reissueBefore,omitempty"`
	RetireBefore  int64 `json:"retireBefore,omitempty"`
}

// Over joins a bundle to the one before. A root goes only when it lapses or is retired, and a retired one stays gone,
// so a node that is behind, or has lost its data, breaks no call. Other regions' roots are not carried over.
func (b Bundle) Over(previous Bundle, now time.Time) Bundle {
	b.RetireBefore = max(b.RetireBefore, previous.RetireBefore)
	b.Roots = slices.Clone(b.Roots)
	for _, root := range previous.Roots {
		if root.Region == "" && root.Until.After(now) {
			b.Roots = append(b.Roots, root)
		}
	}
	b.Roots = distinct(slices.DeleteFunc(b.Roots, func(root Root) bool { return root.Region == "" && root.Born < b.RetireBefore }))
	return b
}

// distinct sorts roots, and keeps the first with each ID.
func distinct(roots []Root) []Root {
	slices.SortStableFunc(roots, func(a, b Root) int { return cmp.Compare(a.ID, b.ID) })
	return slices.CompactFunc(roots, func(a, b Root) bool { return a.ID == b.ID })
}

// Current reports whether a certificate under a root may stay in use.
func (b Bundle) Current(rootID string) bool {
	return slices.ContainsFunc(b.Roots, func(root Root) bool { return root.ID == rootID && root.Born >= b.ReissueBefore })
}

// IDs lists those of the roots.
func (b Bundle) IDs() []string {
	ids := make([]string, len(b.Roots))
	for i, root := range b.Roots {
		ids[i] = root.ID
	}
	return ids
}

func (b Bundle) digest() string {
	text, _ := json.Marshal(b) // it has only plain fields
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}
