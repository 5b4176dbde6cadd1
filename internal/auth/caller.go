package auth

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"net/netip"
	"slices"
	"strings"
)

// Caller is who sent a request or opened a stream.
type Caller struct {
	guard   *Guard
	port    *port
	addr    netip.Addr
	agent   string
	account *account
	// conn is set on the xDS port only.
	conn *limitedConn
	// claimed is the configured credential that the caller named, rightly or not.
	claimed string
	// forwarded says that a proxy has marked the request as another's.
	forwarded bool
	// unchecked says that it sent credentials to a server that has none.
	unchecked bool

	// What it proved, kept so that a reload can judge it again.
	token    digest
	password *password
	chains   [][]*x509.Certificate
}

type callerKey struct{}

// CallerOf returns the caller of a request or stream that has passed the Guard, and otherwise nil.
func CallerOf(ctx context.Context) *Caller {
	caller, _ := ctx.Value(callerKey{}).(*Caller)
	return caller
}

// ActorOf is the Actor of a request or stream that has passed the Guard.
func ActorOf(ctx context.Context) string { return CallerOf(ctx).Actor() }

// Actor is the credential's name. It is empty for an anonymous caller.
func (c *Caller) Actor() string { return c.account.name }

// Addr is the IP address that the caller connected from.
func (c *Caller) Addr() netip.Addr { return c.addr }

// Agent is the caller's User-Agent, cut to a length that is safe to keep.
func (c *Caller) Agent() string {
	if len(c.agent) > maxListedText {
		return strings.Clone(clip(c.agent))
	}
	return c.agent
}

func clip(text string) string { return text[:min(len(text), maxListedText)] }

// Has reports whether the caller has a role.
func (c *Caller) Has(role Role) bool { return c.account.has(role) }

func (c *Caller) anonymous() bool { return c.account.name == "" }

// authenticate finds the caller's account. A header comes before a certificate. Wrong credentials are refused,
// not taken as anonymous, so that the mistake shows before anonymous access is withdrawn.
func (c *Caller) authenticate(ctx context.Context, p *policy, authorization string) (err error) {
	switch {
	case len(p.byName) == 0:
		// A fleet may still send the password of the Eureka that this server replaced.
		c.account, c.unchecked = p.anonymous, authorization != ""
	case authorization != "":
		c.chains = nil
		c.account, err = c.bySecret(ctx, p, authorization)
	default:
		c.account, err = c.byCertificate(p)
	}
	if err != nil {
		return c.refused(err)
	}
	c.claimed = c.account.name
	return nil
}

func (c *Caller) bySecret(ctx context.Context, p *policy, authorization string) (*account, error) {
	scheme, secret, _ := strings.Cut(authorization, " ")
	secret = strings.TrimSpace(secret)
	if strings.EqualFold(scheme, "Bearer") {
		c.token = sha256.Sum256([]byte(secret))
		if a := p.byToken[c.token]; a != nil {
			return a, nil
		}
		return nil, errWrongSecret
	}
	decoded, err := base64.StdEncoding.DecodeString(secret)
	if !strings.EqualFold(scheme, "Basic") || err != nil {
		return nil, errUnknownKind
	}
	name, secret, _ := strings.Cut(string(decoded), ":")
	a := p.byName[name]
	if a == nil {
		return nil, errWrongSecret
	}
	c.claimed = a.name
	if token := sha256.Sum256([]byte(secret)); p.byToken[token] == a {
		c.token = token
		return a, nil
	}
	c.password, err = c.guard.checker.match(ctx, a.passwords, secret, c.addr)
	return a, err
}

// byCertificate takes a caller with no certificate, or one that no credential lists, as anonymous.
func (c *Caller) byCertificate(p *policy) (*account, error) {
	if len(c.chains) == 0 {
		return p.anonymous, nil
	}
	if !c.port.trusts(c.chains) {
		return nil, errUntrusted
	}
	if a := p.byCertificate(c.chains[0][0]); a != nil {
		return a, nil
	}
	return p.anonymous, nil
}

// stillHas judges the caller by a policy that may be newer than the one that let it in.
func (c *Caller) stillHas(p *policy, role Role) error {
	var now *account
	switch {
	case c.anonymous():
		now = p.anonymous
	case c.password != nil:
		if a := p.byName[c.account.name]; a != nil && slices.Contains(a.passwords, c.password) {
			now = a
		}
	case c.chains != nil:
		var err error
		if now, err = c.byCertificate(p); err != nil {
			return err
		}
	default:
		now = p.byToken[c.token]
	}
	if now == nil || now.name != c.account.name {
		return errRevoked
	}
	if !now.has(role) {
		return c.lacks(role)
	}
	return nil
}

// lacks challenges an anonymous caller, since browsers and some clients send credentials only when asked.
func (c *Caller) lacks(role Role) error {
	if !c.anonymous() {
		return forbidden("credential %q lacks the %s role", c.account.name, role)
	}
	reason := "this needs credentials with the " + string(role) + " role"
	if len(c.chains) > 0 {
		return badCertificate(reason + ", and none lists the client certificate's identities: " + strings.Join(identitiesOf(c.chains[0][0]), ", "))
	}
	return unauthorized(reason)
}

// Require checks a role, and records the outcome.
func (c *Caller) Require(role Role) error {
	if c.Has(role) {
		return c.record(role, "", nil)
	}
	return c.record(role, "", c.lacks(role))
}

// record logs a refusal and lists an anonymous caller. It returns err.
func (c *Caller) record(role Role, app string, err error) error {
	if c.anonymous() {
		c.guard.anonymous.note(c, role, app, err != nil, 0)
	}
	if err != nil {
		return c.refused(err)
	}
	return nil
}

// addrOf reads the IP address in a connection's host:port.
func addrOf(hostPort string) netip.Addr {
	addr, _ := netip.ParseAddrPort(hostPort)
	return addr.Addr().Unmap()
}
