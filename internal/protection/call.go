package protection

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// Answer is what the policy says of a call.
type Answer string

// The answers, from the most generous. Partly is for a question that leaves open a method or path that matters.
const (
	Yes    Answer = "yes"
	Partly Answer = "partly"
	No     Answer = "no"
)

// Call is the question whether an app may call a service. Method and Path are optional.
type Call struct {
	From    string `json:"from"`
	Service string `json:"service"`
	Method  string `json:"method,omitempty"`
	Path    string `json:"path,omitempty"`
}

// Values is the call as a query.
func (c Call) Values() url.Values {
	return url.Values{"from": {c.From}, "service": {c.Service}, "method": {c.Method}, "path": {c.Path}}
}

// CallExplanation answers a Call.
type CallExplanation struct {
	Call
	Allowed Answer `json:"allowed"`
	// Enforced says that a call which is not allowed has no way in.
	Enforced   bool                 `json:"enforced"`
	Verdict    string               `json:"verdict"`
	Steps      []admin.Step         `json:"steps"`
	Unanswered []cluster.Unanswered `json:"unanswered"`
}

func (i *Inspector) explainCall(ctx context.Context, query url.Values) (CallExplanation, error) {
	call := Call{From: strings.ToLower(query.Get("from")), Method: strings.ToUpper(query.Get("method")), Path: query.Get("path")}
	if !address.IsName(call.From) {
		return CallExplanation{}, jsonapi.BadRequest("the calling app, %q, must be a name of %s", call.From, address.NameRule)
	}
	if call.Path != "" && !strings.HasPrefix(call.Path, "/") {
		return CallExplanation{}, jsonapi.BadRequest("the path, %q, must start with /", call.Path)
	}
	service, connected, err := i.inspect(ctx, query)
	if err != nil {
		return CallExplanation{}, err
	}
	call.Service = service.Name
	return explain(call, service, judge(service, connected, i.ports.finding), connected.certificates[call.From]), nil
}

func explain(call Call, service catalog.Guarded, protection Protection, certificates tally) CallExplanation {
	x := CallExplanation{Call: call, Allowed: Yes, Unanswered: protection.Unanswered}
	policies, lists := policiesOf(service), false
	for _, name := range slices.Sorted(maps.Keys(policies)) {
		rules := policies[name].Access
		if rules.Allow == nil {
			continue
		}
		answer, text := call.under(rules.Allow, isTCP(service))
		step := admin.Step{Name: "allow", Outcome: outcomes[answer], Text: "the list of " + name + " " + text}
		if name != service.Name {
			step.Text += "; it applies because the same instances serve " + name
		}
		if rules.Refuses() {
			lists = true
			if answer == No || x.Allowed == Yes {
				x.Allowed = answer
			}
		} else if answer != Yes {
			step.Outcome, step.Text = admin.Warn, step.Text+"; it is a dry run, so such calls are only counted"
		}
		x.Steps = append(x.Steps, step)
	}
	if x.Steps == nil {
		x.Steps = []admin.Step{{Name: "allow", Outcome: admin.Pass, Text: service.Name + " has no allow list"}}
	}
	transport := transportStep(call.From, service, certificates)
	x.Steps = append(x.Steps, transport)
	if limit := service.Policy.RateLimit; limit != nil {
		whose := "all callers together"
		if limit.EachCaller {
			whose = "each caller"
		}
		text := fmt.Sprintf("each instance takes %s in %s from %s", words.Plural(limit.Requests, "request"), limit.Period(), whose)
		x.Steps = append(x.Steps, admin.Step{Name: "rate-limit", Outcome: admin.Pass, Text: text})
	}
	for _, gap := range protection.Gaps {
		x.Steps = append(x.Steps, admin.Step{Name: "not protected", Outcome: admin.Warn, Text: gap})
	}
	x.Enforced = lists && len(protection.Gaps) == 0
	x.Verdict = x.verdict(transport.Outcome)
	return x
}

var outcomes = map[Answer]admin.Outcome{Yes: admin.Pass, Partly: admin.Warn, No: admin.Stop}

// under judges the call by one list. A TCP sidecar reads no request, so there only an entry for all of them counts.
func (c Call) under(list []policy.Allowed, tcp bool) (Answer, string) {
	var own []string
	answer := No
	for _, entry := range list {
		if !entry.Names(c.From) || tcp && !entry.CoversAll() {
			continue
		}
		own = append(own, describe(entry))
		// What the question leaves open is taken to be what the entry asks for.
		method, path := c.Method, cmp.Or(c.Path, entry.Root())
		if method == "" && len(entry.Methods) > 0 {
			method = entry.Methods[0]
		}
		switch {
		case !entry.Covers(method, path):
		case (c.Method != "" || len(entry.Methods) == 0) && (c.Path != "" || entry.Root() == ""):
			return Yes, "lets " + c.From + " make " + describe(entry)
		default:
			answer = Partly
		}
	}
	if own == nil {
		return No, "has no entry for " + c.From
	}
	return answer, "lets " + c.From + " make only " + strings.Join(own, ", and ")
}

func describe(entry policy.Allowed) string {
	text := "any request"
	if len(entry.Methods) > 0 {
		text = strings.Join(entry.Methods, " or ") + " requests"
	}
	if entry.Root() != "" {
		text += " under " + entry.Root()
	}
	return text
}

func transportStep(from string, service catalog.Guarded, certificates tally) admin.Step {
	meshed := 0
	for _, i := range service.Instances {
		if i.Inbound != 0 {
			meshed++
		}
	}
	step := func(outcome admin.Outcome, format string, args ...any) admin.Step {
		return admin.Step{Name: "mtls", Outcome: outcome, Text: fmt.Sprintf(format, args...)}
	}
	strict, lacking := service.Policy.IsStrict(), words.Share(certificates.Without, certificates.With+certificates.Without, "proxy")
	switch {
	case strict && meshed == 0:
		return step(admin.Stop, "%s is strict, and has no instance with an inbound sidecar", service.Name)
	case certificates == tally{}:
		return step(admin.Warn, "no proxy of %s is connected, and only one with a certificate can show who is calling", from)
	case strict && certificates.Without > 0:
		return step(admin.Stop, "%s is strict, so it has no endpoint for the %s of %s with no certificate", service.Name, lacking, from)
	case meshed == 0:
		return step(admin.Warn, "%s has no instance with an inbound sidecar, so calls go to the instances' own ports", service.Name)
	case certificates.Without > 0:
		return step(admin.Warn, "calls go to the instances' own ports from the %s of %s with no certificate", lacking, from)
	case !strict && meshed < len(service.Instances):
		return step(admin.Warn, "calls use mutual TLS to %s, and go to the own ports of the rest", words.Share(meshed, len(service.Instances), "instance"))
	}
	return step(admin.Pass, "every proxy of %s has a certificate, and every endpoint an inbound sidecar", from)
}

func (x CallExplanation) verdict(transport admin.Outcome) string {
	what := x.Service
	if request := strings.TrimSpace(x.Method + " " + x.Path); request != "" {
		what += " with " + request
	}
	text := map[Answer]string{Yes: "%s may call %s", Partly: "%s may make only some calls to %s", No: "%s may not call %s"}[x.Allowed]
	text = fmt.Sprintf(text, x.From, what)
	switch {
	case x.Allowed != Yes && !x.Enforced:
		return text + ", but that is not enforced."
	case x.Allowed != No && transport == admin.Stop:
		return text + ", but its calls fail for want of mutual TLS."
	}
	return text + "."
}
