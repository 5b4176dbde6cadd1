package auth

import (
	"context"
	"net/http"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/refusal"
)

// Authenticate puts the Caller in the request's context, for handlers that pick the role themselves.
// It refuses wrong credentials and foreign web pages. Most handlers want Require.
func (g *Guard) Authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			forbidEmbedding(w.Header())
		}
		// A busy connection would otherwise outlive its certificate for good. The next handshake needs a valid one.
		if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 && time.Now().After(r.TLS.PeerCertificates[0].NotAfter) {
			w.Header().Set("Connection", "close")
		}
		caller, err := g.httpCaller(r)
		if err != nil {
			refuse(w, r, err)
			return
		}
		caller.attachTo(r)
		next.ServeHTTP(w, r)
	})
}

// attachTo changes the request in place, as a ServeMux does. A copy would be an eighth of a heartbeat's garbage.
func (c *Caller) attachTo(r *http.Request) {
	*r = *r.WithContext(context.WithValue(r.Context(), callerKey{}, c))
}

// refuse sends no challenge to a page that polls. Its browser would hold each request behind a password prompt, and
// the page would take that for an outage.
func refuse(w http.ResponseWriter, r *http.Request, err error) {
	answer := *refusal.Of(err)
	if r.Header.Get("X-Requested-With") == "XMLHttpRequest" {
		answer.Challenge = ""
	}
	answer.Answer(w)
}

func (g *Guard) httpCaller(r *http.Request) (*Caller, error) {
	p := g.policy.Load()
	c := &Caller{guard: g, port: g.eureka, addr: addrOf(r.RemoteAddr), agent: r.UserAgent()}
	c.forwarded = r.Header["X-Forwarded-For"] != nil || r.Header["Forwarded"] != nil || r.Header["X-Real-Ip"] != nil
	if r.TLS != nil {
		c.chains = r.TLS.VerifiedChains
	}
	if err := checkOrigin(r); err != nil {
		return nil, c.refused(err)
	}
	if err := c.authenticate(r.Context(), p, r.Header.Get("Authorization")); err != nil {
		return nil, err
	}
	// A caller with no role has nothing to lose to rebinding, and must get the challenge that follows.
	if len(c.account.roles) > 0 {
		if err := g.checkHost(r, c, p); err != nil {
			return nil, c.refused(err)
		}
	}
	return c, nil
}

// Require serves only callers with a role; the handler learns who from CallerOf. The request's context is cancelled
// if a reload takes the role away, which is how an event stream ends.
func (g *Guard) Require(role Role, next http.Handler) http.Handler {
	return g.Authenticate(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, release, err := CallerOf(r.Context()).hold(r.Context(), role)
		if err != nil {
			refuse(w, r, err)
			return
		}
		defer release()
		next.ServeHTTP(w, r.WithContext(ctx))
	}))
}
