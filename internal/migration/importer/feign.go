package importer

import (
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/migration/importer/spring"
)

// httpClient reads the pool that all of a caller's Feign clients share.
func (im *importer) httpClient(service string) {
	im.setSpan(service, "timeouts.connect", im.find(feign, service, "httpclient.connection-timeout"), time.Millisecond)
	total := im.find(feign, service, "httpclient.max-connections")
	total.note("Feign shares this limit between all services, and a proxy applies it to each")
	im.setCount(service, "limits.connections", total)
	im.setCount(service, "limits.connections-per-instance", im.find(feign, service, "httpclient.max-connections-per-route"))
}

var feignTimeouts = []struct {
	feign, ribbon, setting string
	builtIn                time.Duration
}{
	{"connect-timeout", "ConnectTimeout", "timeouts.connect", 10 * time.Second},
	{"read-timeout", "ReadTimeout", "timeouts.per-try", time.Minute},
}

// configuresFeignClient reports whether a key is under client.config, and so belongs to one client or to the default one.
func configuresFeignClient(k *key) bool {
	return k.family == feign && strings.Contains(spring.Relax(k.Key), "client.config")
}

func (im *importer) hasBothFeignTimeouts(service string) bool {
	return im.find(feign, service, feignTimeouts[0].feign) != nil && im.find(feign, service, feignTimeouts[1].feign) != nil
}

// feign decides between Feign's timeouts and Ribbon's. Before Hoxton.SR7, Feign's count only if a client is given both.
// Since then each counts alone, and a client that has any configuration takes neither from Ribbon.
func (im *importer) feign(service string) {
	const (
		displaced = "Feign's own timeout takes precedence"
		undecided = "whether Feign uses it depends on the release; name that with --spring-cloud"
	)
	configuration := im.feignClients[service]
	if configuration == nil && im.feignClients[everyService] == nil {
		return
	}
	for _, timeout := range feignTimeouts {
		own, ribbonOwn := im.find(feign, service, timeout.feign), im.find(ribbon, service, timeout.ribbon)
		shared, ribbonShared := im.find(feign, everyService, timeout.feign), im.find(ribbon, everyService, timeout.ribbon)
		switch release := im.env.LoneFeignTimeout; {
		case im.hasBothFeignTimeouts(service), own == nil && im.hasBothFeignTimeouts(everyService):
			ribbonOwn.leave(displaced)
		case release == spring.Yes:
			ribbonOwn.leave(displaced)
			if own == nil && shared == nil && usable(ribbonShared) != nil {
				configuration.note("a Feign client that has any configuration uses Feign's default timeouts, not Ribbon's")
				im.setPolicy(service, timeout.setting, timeout.builtIn, configuration)
			}
		case release == spring.No:
			own.leave("before Hoxton.SR7, Feign ignores a client's timeout unless it has both connect-timeout and read-timeout")
			if im.hasBothFeignTimeouts(everyService) {
				ribbonOwn.leave(displaced)
			}
		default:
			// The shared keys go too, or the service would inherit a timeout that it may never have had.
			for _, k := range []*key{own, ribbonOwn, shared, ribbonShared} {
				k.leave(undecided)
			}
		}
		im.setSpan(service, timeout.setting, own, time.Millisecond)
	}
}
