package importer

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/migration/importer/spring"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

const (
	defaultRegion = "us-east-1"
	defaultZone   = "defaultZone"
	passwordFile  = "peer-password"
)

// zoneKeys returns the service-url keys of the zones of the server's region.
func (im *importer) zoneKeys() []*key {
	regionKey := im.general("eureka.client.region")
	region, regionOK := im.text(regionKey)
	zonesKey := im.general("eureka.client.availability-zones." + cmp.Or(region, defaultRegion))
	zones, zonesOK := im.text(zonesKey)
	if (regionKey != nil && !regionOK && im.under(general, "eureka.client.availability-zones.") != nil) || (zonesKey != nil && !zonesOK) {
		skip("the server's zones could not be read", im.under(general, "eureka.client.service-url.")...)
		return nil
	}
	skip("not needed: it only chooses the service-url keys that give the peers", regionKey, zonesKey)
	var keys []*key
	seen := map[*key]bool{nil: true}
	for _, zone := range spring.Split(cmp.Or(zones, defaultZone)) {
		if k := cmp.Or(im.general("eureka.client.service-url."+zone), im.general("eureka.client.service-url."+defaultZone)); !seen[k] {
			keys, seen[k] = append(keys, k), true
		}
	}
	return keys
}

var (
	// urlStart finds where a list's URLs begin, since a password may hold a comma.
	urlStart = regexp.MustCompile(`(?i)(?:^|[,\s]+)(https?)://`)
	urlUser  = regexp.MustCompile(`^[\w.@-]+$`)
	urlPath  = regexp.MustCompile(`^[\w./~-]*$`)
)

// peerURLs returns the keys' URLs without passwords, which therefore need no value.
func (im *importer) peerURLs(keys []*key) []*url.URL {
	var all []*url.URL
	for _, k := range keys {
		value, ok := im.resolve(k)
		if !ok {
			continue
		}
		urls := parseURLs(strings.Trim(value.Text, ", \t\n"))
		switch {
		case urls == nil && value.Missing != nil:
			k.leave(noValue(value.Missing))
		case urls == nil:
			k.leave("it is not a list of URLs such as http://host:8761/eureka/ or https://user:password@host/eureka/")
		}
		all = append(all, urls...)
	}
	return all
}

func parseURLs(list string) []*url.URL {
	var urls []*url.URL
	starts := urlStart.FindAllStringSubmatchIndex(list, -1)
	if len(starts) == 0 || starts[0][0] > 0 {
		return nil
	}
	for i, start := range starts {
		rest := list[start[1]:]
		if i+1 < len(starts) {
			rest = list[start[1]:starts[i+1][0]]
		}
		at := strings.LastIndexByte(rest, '@')
		text := list[start[2]:start[3]] + "://" + rest[at+1:]
		parsed, err := url.Parse(text)
		if _, ok := parseEndpoint(text); !ok || err != nil || strings.ContainsAny(text, "?#") || !urlPath.MatchString(parsed.Path) {
			return nil
		}
		if at >= 0 {
			// A user with no password may itself be the secret.
			user, _, hasPassword := strings.Cut(rest[:at], ":")
			if user, _ = url.PathUnescape(user); !hasPassword || !urlUser.MatchString(user) {
				return nil
			}
			parsed.User = url.User(user)
		}
		urls = append(urls, parsed)
	}
	return urls
}

func (im *importer) isSelf(peer *url.URL) bool {
	port, known := im.port()
	name, _ := im.text(im.general("eureka.instance.hostname"))
	host, _ := address.ParseHost(peer.Hostname())
	return known && peer.Port() == port && (isLoopback(host) || strings.EqualFold(peer.Hostname(), name))
}

func (im *importer) peers() {
	keys := im.zoneKeys()
	if im.is(im.general("eureka.client.use-dns-for-fetching-service-urls"), true) {
		skip("Eureka ignores it while it looks for peers in DNS", keys...)
		return
	}
	urls := im.peerURLs(keys)
	if !slices.ContainsFunc(urls, func(peer *url.URL) bool { return !im.isSelf(peer) }) {
		skip("it names only this server, which therefore has no peers", keys...)
		return
	}
	var peers []string
	seen := map[string]bool{}
	for _, peer := range urls {
		if text := strings.TrimRight(peer.String(), "/") + "/"; !seen[text] {
			peers, seen[text] = append(peers, text), true
		}
	}
	for _, k := range keys {
		if strings.HasSuffix(k.name, spring.Relax(defaultZone)) && !strings.Contains(k.Key, defaultZone) {
			k.note("Spring reads this only when spelled defaultZone, so the server may have run without these peers")
		}
	}
	im.setServer("peer", peers, usable(keys...)...)
	if slices.ContainsFunc(urls, func(peer *url.URL) bool { return peer.User != nil }) {
		im.setServer("peer-password-file", passwordFile)
		im.remark("Before starting, put the peers' password in a file named " + passwordFile + " beside this one. " +
			"If they have several, give the whole URLs in the variable ROLLCALL_PEER instead.")
	}
}
