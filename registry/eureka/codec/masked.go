package codec

import "github.com/rollcall-mesh/rollcall/registry"

// FromServer returns an instance that a server sent, rather than its own client.
// A server shows an override in place of the instance's own status, which is then unknown.
func (d Decoded) FromServer() *registry.Instance {
	instance := *d.Instance
	instance.StatusMasked = d.Override != "" && instance.Status == d.Override
	return &instance
}
