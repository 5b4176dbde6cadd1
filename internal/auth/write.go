package auth

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall-mesh/rollcall/registry"
)

// Write is a change to one instance.
type Write struct {
	App string
	// Sent is the instance being registered, and Stored the one that the registry has. Either may be nil.
	Sent, Stored *registry.Instance
	// Preliminary marks a registration whose body has yet to be read. It is checked again afterwards.
	Preliminary bool
}

// vipNames lists the services that the instance serves, before or after the change.
func (w Write) vipNames() (names []string) {
	for _, instance := range [...]*registry.Instance{w.Sent, w.Stored} {
		if instance != nil {
			names = slices.Concat(names, registry.VIPNames(instance.VIPAddress), registry.VIPNames(instance.SecureVIPAddress))
		}
	}
	return names
}

// MayWrite allows a registrant its own instances, and the other roles any instance.
func (c *Caller) MayWrite(write Write, others ...Role) error {
	role, err := Register, c.owns(write)
	for _, other := range others {
		if err != nil && c.Has(other) {
			role, err = other, nil
		}
	}
	if err == nil && write.Preliminary {
		return nil
	}
	return c.record(role, write.App, err)
}

// owns checks every name that the instance goes by, as sent and as stored: an app's name alone gives no right to
// another service's instance that shares it.
func (c *Caller) owns(write Write) error {
	if !c.Has(Register) {
		return c.lacks(Register)
	}
	if c.account.names == nil {
		return nil
	}
	if app := strings.ToLower(write.App); !c.account.covers(app) {
		return c.doesNotCover("app", app)
	}
	for _, name := range write.vipNames() {
		if !c.account.covers(name) {
			return c.doesNotCover("VIP", name)
		}
	}
	if write.Sent != nil {
		return c.ownsURLs(write.Sent)
	}
	return nil
}

// ownsURLs checks the VIPs that are URLs. They name no service, but Eureka clients can still look them up.
func (c *Caller) ownsURLs(instance *registry.Instance) error {
	for vip := range strings.SplitSeq(instance.VIPAddress+","+instance.SecureVIPAddress, ",") {
		if !strings.Contains(vip, "://") {
			continue
		}
		var host string
		if parsed, err := url.Parse(strings.TrimSpace(vip)); err == nil {
			host = strings.ToLower(parsed.Hostname())
		}
		if host == "" || !strings.EqualFold(host, instance.HostName) && host != instance.IPAddr && !c.account.covers(host) {
			return c.doesNotCover("host in the VIP URL", host)
		}
	}
	return nil
}

func (c *Caller) doesNotCover(kind, name string) error {
	if c.anonymous() {
		return unauthorized("the " + kind + " " + strconv.Quote(clip(name)) + " needs credentials")
	}
	return forbidden("the names of credential %q do not cover the %s %q", c.account.name, kind, clip(name))
}
