package importer

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/migration/importer/spring"
)

const (
	regionURLsPrefix = "eureka.server.remote-region-urls-with-name."
	regionAppsPrefix = "eureka.server.remote-region-app-whitelist."
)

// regions carries over the remote regions that a server follows.
func (im *importer) regions() {
	found := false
	for _, k := range im.under(general, regionURLsPrefix) {
		found = im.region(k) || found
	}
	if !found {
		return
	}
	im.remark("Sidecars call other regions only for the services that you give failover.")
	k := im.general("eureka.server.disable-transparent-fallback-to-other-region")
	if disabled, ok := im.boolean(k); ok {
		im.setServer("region-fallback", !disabled, k)
	}
	k = im.general("eureka.client.region")
	if own, ok := im.text(k); ok && config.RegionNameProblem(own) == "" && im.general(regionURLsPrefix+own) == nil {
		im.setServer("region", strings.ToLower(own), k)
	}
}

func (im *importer) region(k *key) (carried bool) {
	name := strings.ToLower(strings.Join(spring.Path(k.Key)[strings.Count(regionURLsPrefix, "."):], "."))
	if problem := config.RegionNameProblem(name); problem != "" {
		k.leave("a region's name " + problem)
		return false
	}
	servers := im.peerURLs([]*key{k})
	if len(servers) == 0 {
		return false
	}
	var urls []string
	for _, server := range servers {
		urls = append(urls, strings.TrimRight(server.String(), "/")+"/")
	}
	var apps []string
	// Eureka uses the global list for a region that has none of its own.
	appsKey := cmp.Or(im.general(regionAppsPrefix+name), im.general(regionAppsPrefix+"global"))
	if appsKey != nil {
		text, ok := im.untrimmed(appsKey)
		if !ok {
			k.leave("its list of apps could not be read, and without that clients would get every app")
			return false
		}
		listed := spring.Split(text)
		if apps = slices.DeleteFunc(slices.Clone(listed), func(app string) bool { return app != strings.ToUpper(app) }); len(apps) < len(listed) {
			appsKey.note("names that are not in upper case are left out, since they match no app on Eureka")
		}
	}
	im.set([]string{"regions", name, "url"}, urls, k)
	if appsKey != nil {
		im.set([]string{"regions", name, "apps"}, append([]string{}, apps...), appsKey)
	}
	if servers[0].User != nil {
		im.set([]string{"regions", name, "password-file"}, name+"-password")
		im.remark("Before starting, put the password for region " + name + " in a file named " + name + "-password beside this one.")
	}
	return true
}
