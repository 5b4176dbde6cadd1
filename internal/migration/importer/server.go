package importer

import (
	"math"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/migration/importer/spring"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

const (
	springPort = "8080"
	eurekaPort = "8761"
)

var serverName = regexp.MustCompile(`(?i)^(eureka|.*eureka[-_]?server|jhipster[-_]?registry)[-_]?\d*$`)

// kindByKeys tells a server from a caller. Nothing in the files says which it is, and callers' often hold copied server keys.
func (im *importer) kindByKeys() string {
	port, _ := im.text(im.general("server.port"))
	name, _ := im.env.Resolve("${spring.application.name:}")
	if port == eurekaPort || serverName.MatchString(name.Text) || slices.ContainsFunc(im.peerURLs(im.zoneKeys()), im.isSelf) {
		return Server
	}
	balances := slices.ContainsFunc(im.keys, func(k *key) bool { return k.family != general && im.inForce[k.slot] == k })
	standsAlone := im.is(im.general("eureka.client.register-with-eureka"), false) && im.is(im.general("eureka.client.fetch-registry"), false)
	if !balances && (standsAlone || im.under(general, "eureka.server.") != nil || im.under(general, "eureka.dashboard.") != nil) {
		return Server
	}
	return Caller
}

func (im *importer) server() {
	credential, from := im.credential()
	im.listener(credential != nil)
	im.peers()
	im.regions()
	im.configServer()

	k := im.general("eureka.server.enable-self-preservation")
	if enabled, ok := im.boolean(k); ok {
		im.setServer("self-preservation", enabled, k)
	}
	k = im.general("eureka.server.renewal-percent-threshold")
	if share, ok := parsed(im, k, "a number above 0 and at most 1", silentShare); ok {
		im.setServer("self-preservation-share", share, k)
	}
	k = im.general("eureka.server.eviction-interval-timer-in-ms")
	if interval, ok := im.span(k, time.Millisecond); ok {
		k.note("without sweep-interval, each lease is evicted as soon as it expires")
		im.setServer("sweep-interval", interval, k)
	}
	k = im.general("eureka.server.wait-time-in-ms-when-sync-empty")
	if wait, ok := im.span(k, time.Millisecond); ok {
		if wait < 30*time.Second {
			k.note("this is shorter than a heartbeat, so a server that restarts empty may show proxies part of the fleet; Rollcall's default waits only when it must")
		}
		im.setServer("warm-up", wait, k)
	}
	if credential != nil {
		im.setServer("access.credentials", credential, from...)
	}
}

const configServerPrefix = "spring.cloud.config.server."

// configServer warns of the second job that some Eureka servers have. A JHipster Registry always has it.
func (im *importer) configServer() {
	isJHipster := slices.ContainsFunc(im.env.Properties, func(p spring.Property) bool {
		return strings.HasPrefix(spring.Relax(p.Key), "jhipster.") || spring.Relax(p.Value) == "jhipsterregistry"
	})
	if isJHipster || slices.ContainsFunc(im.keys, func(k *key) bool { return strings.HasPrefix(k.name, configServerPrefix) }) {
		im.remark("This server is also a Spring Cloud Config Server, which Rollcall does not replace.")
		im.remark("Keep one running, and point each application's spring.cloud.config.uri at it before Rollcall takes over this address.")
	}
}

// silentShare turns the share of heartbeats that must arrive into the share of leases that may fall silent.
func silentShare(text string) (float64, bool) {
	threshold, err := strconv.ParseFloat(text, 64)
	share := math.Round((1-threshold)*1e6) / 1e6
	return share, err == nil && share >= 0 && share < 1
}

// port returns the server's port, if it is known.
func (im *importer) port() (string, bool) {
	k := im.general("server.port")
	if k == nil {
		return springPort, true
	}
	return parsed(im, k, "a fixed port", func(text string) (string, bool) {
		port, ok := address.ParsePort(text)
		return strconv.Itoa(int(port)), ok
	})
}

// listener opens the port to other machines only if it is as well guarded as it was.
func (im *importer) listener(hasCredential bool) {
	portKey, hostKey := im.general("server.port"), im.general("server.address")
	guarded := im.tls()
	port, ok := im.port()
	if !ok {
		skip("the port is not known", hostKey)
		im.remark("The port is not known, so set eureka-addr.")
		return
	}
	if portKey == nil {
		im.remark("No key sets the port, so it is Spring's default.")
	}
	host, given := parsed(im, hostKey, "an IP address or a host name", func(text string) (address.Host, bool) {
		host, err := address.ParseHost(text)
		return host, err == nil
	})
	if !isLoopback(host) && (!hasCredential || !guarded || (hostKey != nil && !given)) {
		why := "server.address could not be read. Give it a value"
		if !hasCredential {
			why = "it has no credential. Add one, or else allow-anonymous: true"
		} else if !guarded {
			why = "its TLS settings were not all carried over. Complete them"
		}
		im.remark("The server listens on loopback only, because " + why + ", and then change eureka-addr.")
		hostKey.leave("the server listens on loopback only, for the reason at the top")
		host, _ = address.ParseHost("127.0.0.1")
	}
	im.setServer("eureka-addr", net.JoinHostPort(host.String(), port), usable(portKey, hostKey)...)
}

func isLoopback(host address.Host) bool { return host.IP.IsLoopback() || host.Name == "localhost" }

// tls carries over a PEM certificate, and reports whether that leaves the port no less protected.
func (im *importer) tls() bool {
	keys, enabled := im.under(general, "server.ssl."), im.general("server.ssl.enabled")
	if keys == nil || im.is(enabled, false) {
		skip("TLS is switched off", keys...)
		return true
	}
	file := func(k *key) (string, bool) {
		return parsed(im, k, "an absolute path to a file; copy the file out and set tls-cert and tls-key", func(text string) (string, bool) {
			path := strings.TrimPrefix(text, "file:")
			return filepath.Clean(path), filepath.IsAbs(path)
		})
	}
	certKey, privateKey := im.general("server.ssl.certificate"), im.general("server.ssl.certificate-private-key")
	cert, certOK := file(certKey)
	private, privateOK := file(privateKey)
	if !certOK || !privateOK {
		skip("TLS needs both tls-cert and tls-key, as PEM files", certKey, privateKey, enabled)
		return false
	}
	im.setServer("tls-cert", cert, usable(certKey, enabled)...)
	im.setServer("tls-key", private, privateKey)
	clientAuthKey := im.general("server.ssl.client-auth")
	clientAuth, _ := im.text(clientAuthKey)
	return clientAuthKey == nil || strings.EqualFold(clientAuth, "none") || strings.EqualFold(clientAuth, "want")
}
