package identity

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/identity/inbound"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

// The routes of the admin API.
const (
	StatusRoute      = "identity"
	CertificateRoute = "identity/certificate"
	ReportRoute      = "identity/report"
	RootsRoute       = "identity/roots"
	RotateRoute      = "identity/rotate"
	WithdrawRoute    = "identity/withdraw"
)

const (
	// signerWait is how long a request for a certificate waits for the node's root to be held.
	signerWait = 2 * time.Second

	maxHolderName  = 400
	maxHolderRoots = 1000
)

// Trust is the answer to a sidecar's report.
type Trust struct {
	// Bundle is nil if the sidecar has it already, and for a Supplied one.
	Bundle *Bundle   `json:"bundle,omitempty"`
	Digest string    `json:"digest,omitempty"`
	Now    time.Time `json:"now"`
}

// Certificate is the answer to a certificate request.
type Certificate struct {
	// Chain is PEM.
	Chain string `json:"chain"`
	Trust
}

// CheckApp says why an app can have no SPIFFE ID, if so.
func CheckApp(app string) error {
	if !address.IsName(app) {
		return fmt.Errorf("the app %.300q can have no identity: its name must be %s", app, address.NameRule)
	}
	return nil
}

// Argument is a query with a value as JSON.
func Argument(name string, value any) url.Values {
	text, _ := json.Marshal(value) // all have only plain fields
	return url.Values{name: {string(text)}}
}

func argument[T any](query url.Values, name string) (value T, err error) {
	if err := json.Unmarshal([]byte(query.Get(name)), &value); err != nil {
		return *new(T), jsonapi.BadRequest("%s must be JSON: %v", name, err)
	}
	return value, nil
}

func forbidden(err error) error {
	if err == nil {
		return nil
	}
	return &jsonapi.Error{Status: http.StatusForbidden, Message: err.Error()}
}

// holderOf reads a sidecar's account of itself, which must be within its caller's rights.
func holderOf(ctx context.Context, query url.Values) (Holder, error) {
	h, err := argument[Holder](query, "sidecar")
	if err != nil {
		return h, err
	}
	if err := CheckApp(h.App); err != nil {
		return h, jsonapi.BadRequest("%v", err)
	}
	h.App = strings.ToLower(h.App)
	if h.Stopped {
		h.Inbound = nil
	}
	if h.Kind != Issued && h.Kind != Supplied || !h.withinLimits() {
		return h, jsonapi.BadRequest("sidecar needs a kind of %s or %s, a name of 1 to %d bytes, and at most %d root IDs and %d addresses",
			Issued, Supplied, maxHolderName, maxHolderRoots, inbound.MaxAddresses)
	}
	if h.Kind == Supplied {
		return h, forbidden(auth.CallerOf(ctx).MayWrite(auth.Write{App: h.App}))
	}
	return h, forbidden(auth.CallerOf(ctx).MayActAs(h.App))
}

func (h Holder) withinLimits() bool {
	tooLong := func(id string) bool { return len(id) > rootIDLength }
	ids := slices.Concat(h.Roots, h.PartlyHeld, []string{h.Root})
	return h.Name != "" && len(h.Name) <= maxHolderName && len(h.TrustDomain) <= maxHolderName &&
		(h.Inbound == nil || len(h.Inbound.Addresses) <= inbound.MaxAddresses) &&
		len(ids) <= maxHolderRoots && !slices.ContainsFunc(ids, tooLong)
}

// Issue answers CertificateRoute.
func (a *Authority) Issue(ctx context.Context, query url.Values) (Certificate, error) {
	h, err := holderOf(ctx, query)
	if err != nil {
		return Certificate{}, err
	} else if h.Kind != Issued {
		return Certificate{}, jsonapi.BadRequest("only a sidecar of the kind %s gets a certificate", Issued)
	}
	request, err := base64.RawURLEncoding.DecodeString(query.Get("request"))
	if err != nil {
		return Certificate{}, jsonapi.BadRequest("request must be a PKCS #10 request in base64url with no padding")
	}
	certificate, err := a.issue(ctx, h, request)
	if err == nil {
		caller := auth.CallerOf(ctx)
		a.opts.Log.Info("issued a certificate", zap.String("app", h.App), zap.String("by", caller.Actor()), zap.Stringer("from", caller.Addr()))
	}
	return certificate, err
}

func (a *Authority) issue(ctx context.Context, h Holder, request []byte) (Certificate, error) {
	key, err := keyOfRequest(request)
	if err != nil {
		return Certificate{}, jsonapi.BadRequest("the certificate request is unusable: %v", err)
	}
	a.want()
	now := a.await(ctx, signerWait, func(s state) bool { return s.signer != nil })
	if now.signer == nil {
		return Certificate{}, a.whyNotSigning(now)
	}
	root := now.roots[now.signer.rootID()]
	expires := earlier(time.Now().Add(a.opts.Lifetime), earlier(root.Until, now.signer.expires()))
	if !expires.After(time.Now()) {
		return Certificate{}, errors.New("this node's root has lapsed, and is being published again")
	}
	chain, err := now.signer.sign(key, workload.SPIFFEID(a.opts.TrustDomain, h.App), expires)
	if err != nil {
		return Certificate{}, err
	}
	// A rotation waits for it from now on, though it may never say that it has loaded the certificate.
	h.Expires, h.Stopped = expires, false
	return Certificate{string(chain), Trust{&now.bundle, now.digest, time.Now()}}, a.holders.note(h)
}

func (a *Authority) whyNotSigning(now state) error {
	switch {
	case now.digest == "":
		return errors.New("this node is not ready: " + a.opts.Gate.Reason())
	case now.problem != nil:
		return now.problem
	case now.newest != nil && now.newest.expires().Before(time.Now()):
		return errors.New("the certificate in --issuer-cert has expired")
	case now.newest != nil && now.roots[now.newest.rootID()].Held:
		return errors.New("a rotation is replacing the root of --issuer-cert; replace that file and the key")
	default:
		return errors.New("this node signs once the running sidecars hold its new root")
	}
}

// Report answers ReportRoute. Given the digest of the bundle in force, it waits a while for another.
func (a *Authority) Report(ctx context.Context, query url.Values) (Trust, error) {
	h, err := holderOf(ctx, query)
	if err != nil {
		return Trust{}, err
	}
	if h.Kind == Supplied && h.TrustDomain != a.opts.TrustDomain {
		return Trust{}, jsonapi.BadRequest("the certificate's trust domain is %.300q, and the server's --trust-domain is %q", h.TrustDomain, a.opts.TrustDomain)
	}
	if h.Inbound != nil {
		if err := a.declare(ctx, h.App, h.Inbound); err != nil {
			return Trust{}, err
		}
	}
	return a.report(ctx, h, query.Get("digest"), query.Has("wait"))
}

func (a *Authority) report(ctx context.Context, h Holder, digest string, waits bool) (Trust, error) {
	if h.Kind == Issued {
		h.Expires = earlier(h.Expires, time.Now().Add(workload.LongestCertificateLifetime))
	}
	if err := a.holders.note(h); err != nil {
		return Trust{}, err
	}
	if h.Kind == Issued {
		a.want()
	}
	now := a.await(ctx, a.holders.silence/2, func(s state) bool { return !waits || h.Kind == Issued && s.digest != "" && s.digest != digest })
	trust := Trust{Now: time.Now()}
	if h.Kind == Issued && now.digest != "" && now.digest != digest {
		trust.Bundle, trust.Digest = &now.bundle, now.digest
	}
	return trust, nil
}

// declare tells every node before it returns, since the application may register with any.
func (a *Authority) declare(ctx context.Context, app string, sidecar *inbound.Sidecar) error {
	caller := auth.CallerOf(ctx).Addr().String()
	sidecar.Addresses = slices.DeleteFunc(sidecar.Addresses, func(ip netip.Addr) bool { return !ip.IsValid() || address.Check(ip, caller) != nil })
	changed, err := a.opts.Ports.Declare(app, *sidecar)
	if err != nil {
		return jsonapi.BadRequest("inbound: %v", err)
	}
	a.announce(ctx, changed)
	return nil
}

// announce may miss a node, which then learns the ports from the leases that carry them.
func (a *Authority) announce(ctx context.Context, changed []inbound.Declaration) {
	for batch := range slices.Chunk(changed, inbound.MaxAddresses) {
		_, _, _ = a.tellNodes(ctx, Argument("declarations", batch))
	}
}

// Withdraw answers WithdrawRoute with the addresses whose callers go back to the application's own port.
func (a *Authority) Withdraw(ctx context.Context, query url.Values) ([]netip.AddrPort, error) {
	app, at := strings.ToLower(query.Get("app")), query.Get("address")
	only, err := netip.ParseAddrPort(at)
	if at != "" && err != nil {
		return nil, jsonapi.BadRequest("the address must be the application's IP address and port, such as 10.0.0.5:8080")
	}
	a.survey(ctx, url.Values{"declarations": {"true"}})
	running, spared := answering(a.holders.list()), false
	changed := a.opts.Ports.Withdraw(app, func(target inbound.Target) bool {
		named := at == "" || target.Address == only
		spared = spared || named && running[target]
		return named && !running[target]
	})
	if changed == nil && spared {
		return nil, jsonapi.Conflict("the sidecar is still running, and would declare its port again; stop it first")
	} else if changed == nil {
		return nil, jsonapi.NotFound("%s has no inbound port", strings.TrimSpace(fmt.Sprintf("%.300s %s", app, at)))
	}
	a.announce(ctx, changed)
	var addresses []netip.AddrPort
	for _, declaration := range changed {
		addresses = append(addresses, declaration.Address)
	}
	slices.SortFunc(addresses, netip.AddrPort.Compare)
	a.opts.Log.Warn("withdrew inbound ports", zap.String("app", app), zap.Stringers("at", addresses), zap.String("by", auth.ActorOf(ctx)))
	return addresses, nil
}
