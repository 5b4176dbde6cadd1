package importer

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/migration/importer/spring"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

const defaultMinBackoff = 5 * time.Millisecond

var everyMethod = []string{"GET", "HEAD", "OPTIONS", "PUT", "DELETE", "POST", "PATCH"}

// retryKeys decide one service's retries. Ribbon and Spring Cloud LoadBalancer differ only in their names.
type retryKeys struct{ same, next, allMethods, statuses *key }

func (r retryKeys) all() []*key { return []*key{r.same, r.next, r.allMethods, r.statuses} }

func (im *importer) balancerRetryKeys(service string) retryKeys {
	return retryKeys{
		same:       im.inherited(balancer, service, "retry.max-retries-on-same-service-instance"),
		next:       im.inherited(balancer, service, "retry.max-retries-on-next-service-instance"),
		allMethods: im.inherited(balancer, service, "retry.retry-on-all-operations"),
		statuses:   im.inherited(balancer, service, "retry.retryable-status-codes"),
	}
}

func (im *importer) ribbonRetryKeys(service string) retryKeys {
	return retryKeys{
		same:       im.inheritedRibbonKey(service, "MaxAutoRetries"),
		next:       im.inheritedRibbonKey(service, "MaxAutoRetriesNextServer"),
		allMethods: im.inheritedRibbonKey(service, "OkToRetryOnAllOperations"),
		statuses:   im.inheritedRibbonKey(service, "retryableStatusCodes"),
	}
}

func (im *importer) retries() {
	scopes := append([]string{everyService}, im.services...)
	// A caller has one balancer. Ribbon's keys linger in the files of many that have moved on.
	usesBalancer := slices.ContainsFunc(scopes, func(service string) bool {
		return im.balancerRetryKeys(service) != retryKeys{}
	})
	for _, service := range scopes {
		keys := im.ribbonRetryKeys(service)
		if usesBalancer {
			for _, k := range keys.all() {
				k.leave("the retries of spring.cloud.loadbalancer are used instead")
			}
			keys = im.balancerRetryKeys(service)
		}
		enabled := im.inherited(balancer, service, "retry.enabled")
		if slices.ContainsFunc(append(keys.all(), enabled), func(k *key) bool { return k != nil && k.service == service }) {
			im.retriesOf(service, keys, enabled)
		}
		im.backoff(service)
	}
}

// retriesOf gives a service all its retry settings, so that it inherits none that the caller did not have for it.
func (im *importer) retriesOf(service string, keys retryKeys, enabled *key) {
	if im.is(enabled, false) {
		im.setPolicy(service, "retries.count", 0, enabled)
		skip("retry.enabled switches retries off", keys.all()...)
		return
	}
	same, sameOK := im.count(keys.same)
	next, nextOK := im.count(keys.next)
	if keys.next == nil {
		next = 1
	}
	if (keys.same != nil && !sameOK) || (keys.next != nil && !nextOK) || (enabled != nil && enabled.reason != "") {
		skip("the number of retries is not known, since another key could not be read", append(keys.all(), enabled)...)
		if service != everyService {
			im.setPolicy(service, "retries.no-response", false)
			im.setPolicy(service, "retries.statuses", []int{})
		}
		return
	}
	// Each instance that is tried gets the retries on the same instance anew.
	count := (int64(same)+1)*(int64(next)+1) - 1
	from := usable(keys.next, keys.same, enabled)
	if same > 0 {
		keys.same.note("a proxy makes these retries on other instances")
	}
	if count > policy.MaxRetries {
		from[0].note("a proxy makes at most " + strconv.Itoa(policy.MaxRetries) + " retries")
	}
	im.setPolicy(service, "retries.count", min(count, policy.MaxRetries), from...)
	im.setPolicy(service, "retries.no-response", true)
	im.retryMethods(service, keys)
	im.retryStatuses(service, keys.statuses)
	im.remark("While the caller keeps its own retries, the proxy's multiply them.")
}

func (im *importer) retryMethods(service string, keys retryKeys) {
	k := keys.allMethods
	all, ok := im.boolean(k)
	unread := func(k *key) bool { return k != nil && k.family == ribbon && !ribbonReads(k) }
	switch {
	case !ok:
	case !all:
		im.setPolicy(service, "retries.methods", []string{http.MethodGet}, k)
		return
	case !im.RetryWrites:
		skip("the caller would still repeat its writes, and the proxy each of those again; switch the caller's retries off and pass --retry-writes", k)
	case slices.ContainsFunc(keys.all(), unread):
		skip("a retry key is not written as Ribbon reads it, so this could repeat writes more often than the caller did", k)
	default:
		k.note("the proxy repeats the writes of every caller of the service")
		im.setPolicy(service, "retries.methods", everyMethod, k)
		return
	}
	im.setPolicy(service, "retries.methods", []string{http.MethodGet})
}

func (im *importer) retryStatuses(service string, k *key) {
	list, ok := im.untrimmed(k)
	statuses := []int{}
	for _, item := range spring.Split(strings.Trim(list, "[] ")) {
		if status, err := strconv.Atoi(item); err != nil || status < http.StatusBadRequest || status > 599 {
			k.note("only statuses from 400 to 599 are kept")
		} else if !slices.Contains(statuses, status) {
			statuses = append(statuses, status)
		}
	}
	if ok {
		im.setPolicy(service, "retries.statuses", statuses, k)
	} else if k != nil && service != everyService {
		im.setPolicy(service, "retries.statuses", statuses)
	}
}

func (im *importer) backoff(service string) {
	const enabledName, minimumName = "retry.backoff.enabled", "retry.backoff.min-backoff"
	enabled, minimum := im.inherited(balancer, service, enabledName), im.inherited(balancer, service, minimumName)
	if (im.find(balancer, service, enabledName) == nil && im.find(balancer, service, minimumName) == nil) || !im.is(enabled, true) {
		return
	}
	if wait, ok := im.duration(minimum); ok {
		minimum.note("a proxy waits up to this long before its first retry, not at least this long")
		im.setPolicy(service, "retries.backoff", wait, minimum, enabled)
	} else if minimum == nil {
		im.setPolicy(service, "retries.backoff", defaultMinBackoff, enabled)
	}
}
