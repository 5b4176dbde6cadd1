package eureka

import (
	"net/http"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/registry"
)

// libraryAgents start the User-Agent of the HTTP transports that Eureka clients use.
var libraryAgents = []string{"Apache-HttpClient/", "ReactorNetty/", "Jersey/", "Java-EurekaClient/", "Steeltoe/"}

// CommandAgent is the User-Agent of Rollcall's own commands.
const CommandAgent = "rollcall"

// handAgents start the User-Agent of the tools that people look at an API with.
var handAgents = []string{"curl/", "Wget/", "HTTPie/", "PostmanRuntime/", "insomnia/", "Mozilla/", CommandAgent}

// ByHand reports whether a User-Agent is that of a person's tool. Unlike a client, it keeps no copy of the registry,
// so its requests start no warm-up and hold up no move.
func ByHand(agent string) bool { return agentAmong(agent, handAgents) }

func agentAmong(agent string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(agent, prefix) })
}

// fromLibrary tells a Eureka client from someone trying the API. py-eureka-client and eureka-js-client name
// no agent, but unlike a bare script they take gzip.
func fromLibrary(r *http.Request) bool {
	return r.UserAgent() == "" && acceptsGzip(r) || agentAmong(r.UserAgent(), libraryAgents)
}

// errNothingYet leaves a monitor its targets, until the gate knows whether a fleet is running.
var errNothingYet = &Refusal{Status: http.StatusServiceUnavailable, Message: "not ready: the server has just started empty, and nothing has registered yet"}

// wouldLoseTargets reports a Prometheus that an empty list may mislead. It only ever fetches in full, so it can
// give no evidence of lost state, and a new one loses nothing by a refusal.
func (h *Handler) wouldLoseTargets(r *http.Request) bool {
	return strings.HasPrefix(r.UserAgent(), "Prometheus/") && h.opts.Gate.State() == readiness.Provisional && h.opts.Registry.Len() == 0
}

// noteEarlyDelta reports a delta request that came before any full fetch. No library starts with a delta.
func (h *Handler) noteEarlyDelta(r *http.Request) {
	h.reportStateLoss(r, fromLibrary(r), "a delta was asked for before any full fetch")
}

// noteUnknownLease reports a heartbeat that found no lease. If none has ended here, it was granted by an earlier run.
func (h *Handler) noteUnknownLease(r *http.Request, key registry.Key) {
	h.reportStateLoss(r, fromLibrary(r) && h.opts.Registry.Record(key).Latest().IsZero(), "a heartbeat came for an unknown lease")
}

func (h *Handler) reportStateLoss(r *http.Request, conclusive bool, what string) {
	if !ByHand(r.UserAgent()) {
		h.opts.Gate.ReportStateLoss(readiness.Evidence{What: what, Conclusive: conclusive})
	}
}
