package importer

import "testing"

func TestRegions(t *testing.T) {
	const (
		port, local = "server.port=8761; ", "eureka-addr: '127.0.0.1:8761', "
		urls, apps  = "eureka.server.remoteRegionUrlsWithName", "eureka.server.remote-region-app-whitelist"
		us          = urls + ".us-east-1=http://us.test/eureka; "
		usURL       = "us-east-1: {url: ['http://us.test/eureka/']"
	)
	runExamples(t, map[string]example{
		"own and global lists": {
			properties: port + us + urls + "[AP]=https://ap.test/eureka/; " + apps + ".us-east-1=CART,ORDERS; " + apps + ".global=USERS; eureka.client.region=eu",
			settings:   local + "region: eu, regions: {" + usURL + ", apps: [CART, ORDERS]}, ap: {url: ['https://ap.test/eureka/'], apps: [USERS]}}",
		},
		"no fallback": {
			properties: port + us + "eureka.server.disable-transparent-fallback-to-other-region=true",
			settings:   local + "region-fallback: false, regions: {" + usURL + "}}",
		},
		"a password": {
			properties: port + urls + ".us=http://u:s3cret@us.test/eureka",
			settings:   local + "regions: {us: {url: ['http://u@us.test/eureka/'], password-file: us-password}}",
		},
		"names that Eureka never matches": {properties: port + us + apps + ".global=cart", settings: local + "regions: {" + usURL + ", apps: []}}", says: "not in upper case"},
		"a list with no value":            {properties: port + us + apps + ".global=${APPS}", settings: local, says: "its list of apps could not be read"},
		"a name that cannot be used":      {properties: port + urls + ".local=http://us.test/eureka", settings: local, says: "a region's name cannot be local"},
		"a list for no region":            {properties: port + apps + ".us=CART", settings: local, says: "no region that was carried over"},
	})
}
