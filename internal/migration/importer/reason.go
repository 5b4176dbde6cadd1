package importer

import "strings"

const (
	inTheApplication = "it stays in the application, where it keeps its effect"
	noSuchSetting    = "Rollcall has no such setting"
	pushed           = "not needed: proxies are told of each change at once"
	zoneOfTheProxy   = "a zone belongs to each proxy; give it to rollcall bootstrap --zone"
	noSubsets        = "Rollcall gives each proxy all of a service's instances"
	keyStores        = "Java key stores cannot be read; convert them to PEM files and name those in the TLS settings"
)

// reason covers the keys of a family whose relaxed names start with one of the prefixes, which spaces part.
type reason struct {
	family   family
	prefixes string
	text     string
}

var serverReasons = []reason{
	{general, "eureka.server.usereadonlyresponsecache eureka.server.responsecache eureka.server.initialcapacityofresponsecache",
		"not needed: a write is visible to the next read"},
	{general, "eureka.server.retentiontime eureka.server.deltaretention eureka.server.disabledelta", "Rollcall always serves deltas, and keeps them for a fixed time"},
	{general, "eureka.server.renewalthreshold eureka.server.expectedclient eureka.instance.registry.",
		"not needed: self-preservation goes by each lease's own interval"},
	{general, "eureka.server.remoteregionappwhitelist eureka.server.disabletransparent", "it applies to no region that was carried over"},
	{general, "eureka.server.remoteregionurls", "Eureka reads only keys of the form eureka.server.remote-region-urls-with-name.REGION"},
	{general, "eureka.server.remoteregiontruststore", keyStores},
	{general, "eureka.server.remoteregion eureka.server.gzipcontent", "not needed: Rollcall follows a region's changes as they come"},
	{general, "eureka.server.ratelimiter", "Rollcall has no rate limiter; see max-connections and max-instances"},
	{general, "eureka.server.aws eureka.server.asg eureka.server.eip eureka.server.route53 eureka.server.binding eureka.server.primeaws eureka.server.listautoscaling",
		"Rollcall does not call AWS"},
	{general, "eureka.server.peer eureka.server.max eureka.server.min eureka.server.registrysync eureka.server.batchreplication " +
		"eureka.server.numberofreplication eureka.server.enablereplicated eureka.server.syncwhen", "Rollcall's replication has no such setting"},
	{general, "eureka.server.myurl eureka.instance.hostname", "not needed: a node finds itself among its peers"},
	{general, "eureka.client.serviceurl. eureka.client.region eureka.client.availabilityzones", "it gives no peer in the server's region and zones"},
	{general, "eureka.client.serviceurl", "it is not of the form eureka.client.service-url.ZONE; is a space missing after a colon?"},
	{general, "eureka.client.usedns eureka.client.eurekaserver", "Rollcall does not look for peers in DNS TXT records; list them under peer"},
	{general, "eureka.client.tls.", keyStores},
	{general, "eureka.client. eureka.instance.", "not needed: a Rollcall server is not a Eureka client of its own cluster"},
	{general, "eureka.dashboard. eureka.environment eureka.datacenter", "the dashboard is always at /, and has no settings"},
	{general, "server.contextpath server.servlet.contextpath", "Rollcall serves Eureka's API at /eureka/; take this prefix out of clients' and peers' URLs"},
	{general, "server.ssl.keystore server.ssl.truststore server.ssl.keypassword server.ssl.keyalias server.ssl.bundle", keyStores},
	{general, "server.ssl.clientauth server.ssl.trust", "set tls-client-ca, and give each certificate a credential"},
	{general, "spring.security.user.role security.user.role", "Eureka has no roles, so the user gets all of Rollcall's"},
	{general, "spring.security.user. security.user. security.basic.", "no credential was made, since no password could be carried over"},
}

var reasons = []reason{
	{general, configServerPrefix, "Rollcall is not a Config Server"},
	{general, "spring.config.import spring.cloud.config.uri", "settings from elsewhere are not fetched; save them and name that file too"},
	{general, "eureka.server. eureka.dashboard.", "it is a Eureka server's setting; to import those, pass --as server"},
	{general, "eureka.instance.metadatamap.weight eureka.instance.metadatamap.hint", "it stays in the application: Rollcall reads it from the registration"},
	{general, "eureka.instance.metadatamap.zone", "it stays in the application; give the same zone to rollcall bootstrap --zone"},
	{general, "zuul. spring.cloud.gateway.", "only plain routes are carried over; a gateways entry has cors, rate-limit, jwt and filters for the rest"},
	{general, "hystrix. resilience4j. spring.cloud.circuitbreaker.", "circuit breakers and their fallbacks stay in the application"},
	{general, "", inTheApplication},

	{ribbon, "serverlistrefreshinterval serverlistupdater eagerload.", pushed},
	{ribbon, "nfloadbalancerping nfloadbalancermaxtotalping", "a ping is Java code; to have proxies poll instances, set health-check"},
	{ribbon, "serverlistsubsetfilter.", noSubsets},
	{ribbon, "niwsserverlistfilter niwsserverlistclass nfloadbalancerclass clientclass", "it names Java code, which a proxy cannot run"},
	{ribbon, "keystore truststore", keyStores},
	{ribbon, "issecure secureport", "a proxy uses TLS to each instance whose secure port is enabled"},
	{ribbon, "deploymentcontextbasedvipaddresses vipaddress", "Rollcall names a service after its VIP; rename this client's entry under services to match"},
	{ribbon, "eureka.enabled okhttp. httpclient. http.client. restclient. followredirects gzippayload", inTheApplication},

	{balancer, "cache. eagerload. servicediscovery. healthcheck.refetch", pushed},
	{balancer, "zone", zoneOfTheProxy},
	{balancer, "subset.", noSubsets},
	{balancer, "apiversion.", "to route by version, write subsets on the API_VERSION metadata and routes to them"},
	{balancer, "healthcheck.port", "checks go to the port of each instance's healthCheckUrl"},
	{balancer, "healthcheck.interval healthcheck.path", "it has no effect unless configurations is health-check; if a bean switches checks on, set health-check"},
	{balancer, "stickysession.instanceid", "it has no effect unless configurations is request-based-sticky-session; if a bean switches that on, set sticky"},
	{balancer, "stickysession.add", "not needed: where sticky is set, the proxy always sets the cookie"},
	{balancer, "retry.avoidprevious", "a retry always prefers another instance"},
	{balancer, "retry.backoff.maxbackoff retry.backoff.jitter", "a proxy's waits are random, and at most ten times retries.backoff"},
	{balancer, "retry.backoff.", "backoff is not enabled"},
	{balancer, "retry.retryableexceptions retry.retryonallexceptions", "a proxy sees no Java exceptions; it retries after resets and timeouts"},
	{balancer, "enabled ribbon.enabled xforwarded. stats.", inTheApplication},

	{feign, "url", "a client with a URL bypasses the balancer; to send it through a proxy, give the service endpoints"},
	{feign, "retryer", "a Retryer is Java code and stays in the application, where its retries multiply the proxy's"},
	{feign, "", inTheApplication},
	{static, "", "only the address, TLS, zone, weight, hint and version of a static instance are carried over"},
}

// usualReason is for a key that no rule used, and none gave a reason of its own.
func (im *importer) usualReason(k *key) string {
	if im.Kind == Server {
		if text := firstReason(serverReasons, k); text != "" {
			return text
		}
		if strings.HasPrefix(k.name, "eureka.") || strings.HasPrefix(k.name, "server.") {
			return noSuchSetting
		}
	}
	if text := firstReason(reasons, k); text != "" {
		return text
	}
	return noSuchSetting
}

func firstReason(reasons []reason, k *key) string {
	for _, r := range reasons {
		if r.family != k.family {
			continue
		}
		for prefix := range strings.SplitSeq(r.prefixes, " ") {
			if strings.HasPrefix(k.name, prefix) {
				return r.text
			}
		}
	}
	return ""
}
