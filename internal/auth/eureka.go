package auth

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
)

var errUnguarded = forbidden("this route does not check credentials, so it serves nobody")

// Authorize is the Eureka API's hook. The handler must be wrapped in Guard.Authenticate.
func Authorize(r *http.Request, need eureka.Need) (actor string, err error) {
	c := CallerOf(r.Context())
	if c == nil {
		return "", errUnguarded
	}
	switch need.Action {
	case eureka.Read:
		err = c.require(Read)
	case eureka.Register, eureka.Renew:
		err = c.mayWrite(need, Peer)
	case eureka.Cancel, eureka.ChangeStatus, eureka.EditMetadata:
		err = c.mayWrite(need, Operate, Peer)
	default:
		err = c.require(Peer)
	}
	return c.Actor(), err
}

// mayWrite allows a registrant its own instances, and the other roles any instance.
func (c *Caller) mayWrite(need eureka.Need, others ...Role) error {
	role, err := Register, c.owns(need)
	for _, other := range others {
		if err != nil && c.Has(other) {
			role, err = other, nil
		}
	}
	if err == nil && need.Action == eureka.Register && need.Sent == nil {
		return nil // settled when it is asked again, with the body
	}
	return c.settle(role, need.Key.App, err)
}

// owns checks every name that the instance goes by, as sent and as stored: an app's name alone gives no right to
// another service's instance that shares it.
func (c *Caller) owns(need eureka.Need) error {
	if !c.Has(Register) {
		return c.lacks(Register)
	}
	if c.account.names == nil {
		return nil
	}
	if app := strings.ToLower(need.Key.App); !c.account.covers(app) {
		return c.doesNotCover("app", app)
	}
	for _, name := range need.VIPNames() {
		if !c.account.covers(name) {
			return c.doesNotCover("VIP", name)
		}
	}
	if need.Sent != nil {
		return c.ownsURLs(need.Sent)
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
