package importer

import "time"

// httpClient reads the pool that all of a caller's Feign clients share.
func (im *importer) httpClient(service string) {
	im.setSpan(service, "timeouts.connect", im.find(feign, service, "httpclient.connection-timeout"), time.Millisecond)
	total := im.find(feign, service, "httpclient.max-connections")
	total.note("Feign shares this limit between all services, and a proxy applies it to each")
	im.setCount(service, "limits.connections", total)
	im.setCount(service, "limits.connections-per-instance", im.find(feign, service, "httpclient.max-connections-per-route"))
}

func (im *importer) feign(service string) {
	for _, timeout := range []struct{ feign, ribbon, setting string }{
		{"connect-timeout", "ConnectTimeout", "timeouts.connect"},
		{"read-timeout", "ReadTimeout", "timeouts.per-try"},
	} {
		// Feign's timeouts beat Ribbon's, even those that Ribbon has for one client.
		if im.inherited(feign, service, timeout.feign) != nil {
			im.find(ribbon, service, timeout.ribbon).leave("Feign's own timeout takes precedence")
		}
		im.setSpan(service, timeout.setting, im.find(feign, service, timeout.feign), time.Millisecond)
	}
}
