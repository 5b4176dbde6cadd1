package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
)

// Digest is the same for policies that say the same, however their files are laid out.
func (p *Policy) Digest() string {
	sum := sha256.New()
	// The types hold nothing that JSON cannot express, and it sorts the keys of maps.
	_ = json.NewEncoder(sum).Encode([]any{p.unnamed, p.services, p.telemetry, p.sidecars, p.gateways})
	return hex.EncodeToString(sum.Sum(nil)[:6])
}
