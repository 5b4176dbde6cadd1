// Package config gathers a server's configuration from flags, variables and files, and keeps it current.
package config

import (
	"errors"
	"net"
	"strconv"
	"time"
)

// Settings are read once, at start. Each is a flag, a ROLLCALL_* variable and a key of the config file.
// A field tagged path is, in the config file, relative to that file.
type Settings struct {
	EurekaAddr string `yaml:"eureka-addr" help:"address of the Eureka API, the dashboard and the metrics"`
	XDSAddr    string `yaml:"xds-addr" help:"address of the xDS server"`
	DNSAddr    string `yaml:"dns-addr" help:"address that answers DNS queries for SERVICE.rollcall.internal, over UDP and TCP (default: none)"`
	DataDir    string `yaml:"data-dir" path:"true" help:"directory that holds the registry (default: rollcall in the user's state directory)"`
	PolicyDir  string `yaml:"policy-dir" path:"true" help:"directory of policy files, such as one per team"`
	NodeName   string `yaml:"node-name" help:"this server's name, as proxies and other nodes see it (default: host name and Eureka port)"`

	XDSMaxConnectionAge time.Duration `yaml:"xds-max-connection-age" help:"when a proxy is made to reconnect, so that proxies spread over servers again after restarts; 0 never does"`

	ServiceNames   string        `yaml:"service-names" enum:"vip,app" help:"what names an instance's services: its VIPs, as Spring and Ribbon callers resolve them, or its app"`
	SweepInterval  time.Duration `yaml:"sweep-interval" help:"evict expired leases in batches this far apart, as Eureka does; 0 evicts each on time"`
	MaxInstances   int           `yaml:"max-instances" help:"refuse new instances beyond this many; the last tenth is kept for addresses that have registered few"`
	WarmUp         time.Duration `yaml:"warm-up" help:"after an empty start, the longest to withhold reads and xDS while a running fleet registers again; 0 never does"`
	MaxConnections int           `yaml:"max-connections" help:"refuse connections to either port beyond this many (default: 40% of the open-file limit, and at most one for each 64 KiB of memory)"`

	SelfPreservation          bool          `yaml:"self-preservation" help:"hold expired leases when so many fall silent that evicting would not help"`
	SelfPreservationMinLeases int           `yaml:"self-preservation-min-leases" help:"how many leases must fall silent before any is held"`
	SelfPreservationShare     float64       `yaml:"self-preservation-share" help:"the share of all leases that must fall silent before any is held"`
	SelfPreservationWindow    time.Duration `yaml:"self-preservation-window" help:"how long a lease that fell silent counts toward those thresholds"`
	SelfPreservationShortHold time.Duration `yaml:"self-preservation-short-hold" help:"how long to hold a lease when under half of its service is renewing"`
	SelfPreservationLongHold  time.Duration `yaml:"self-preservation-long-hold" help:"how long to hold a lease when none of its service is renewing"`

	AllowAnonymous bool   `yaml:"allow-anonymous" help:"give every role to callers without credentials, on any address, unless access.anonymous says otherwise"`
	TLSCert        string `yaml:"tls-cert" path:"true" help:"certificate file (PEM) that turns on TLS for the Eureka port"`
	TLSKey         string `yaml:"tls-key" path:"true" help:"key file for tls-cert"`
	TLSClientCA    string `yaml:"tls-client-ca" path:"true" help:"CA file that verifies client certificates on the Eureka port"`
	XDSTLSCert     string `yaml:"xds-tls-cert" path:"true" help:"certificate file (PEM) that turns on TLS for the xDS port"`
	XDSTLSKey      string `yaml:"xds-tls-key" path:"true" help:"key file for xds-tls-cert"`
	XDSTLSClientCA string `yaml:"xds-tls-client-ca" path:"true" help:"CA file that verifies client certificates on the xDS port"`

	EtcdSettings `yaml:",inline"`
	PeerSettings `yaml:",inline"`

	KubernetesSettings `yaml:",inline"`
	IdentitySettings   `yaml:",inline"`

	RegionSettings `yaml:",inline"`

	LogLevel  string `yaml:"log-level" enum:"debug,info,warn,error" help:"the least severe messages to log"`
	LogFormat string `yaml:"log-format" enum:"auto,text,json" help:"log format; auto is text on a terminal and JSON elsewhere"`
	Pprof     bool   `yaml:"pprof" help:"serve Go profiles under /debug/pprof/ to operators"`
}

// ByApp is the value of service-names with which an instance's service is its app.
const ByApp = "app"

// Defaults returns the settings of a server that is told nothing.
func Defaults() Settings {
	return Settings{
		EurekaAddr:          "127.0.0.1:8761",
		XDSAddr:             "127.0.0.1:18000",
		XDSMaxConnectionAge: 30 * time.Minute,
		ServiceNames:        "vip",
		MaxInstances:        1_200_000,
		WarmUp:              90 * time.Second,

		SelfPreservation:          true,
		SelfPreservationMinLeases: 10,
		SelfPreservationShare:     0.15,
		SelfPreservationWindow:    15 * time.Minute,
		SelfPreservationShortHold: 15 * time.Minute,
		SelfPreservationLongHold:  24 * time.Hour,

		RegionSettings: RegionSettings{RegionFallback: true},

		KubernetesSettings: KubernetesSettings{KubernetesOwner: "rollcall"},
		IdentitySettings:   defaultIdentity,

		LogLevel:  "info",
		LogFormat: "auto",
	}
}

func (s Settings) validate(report func(message string, path ...string)) {
	checkAddr := func(key, addr string) {
		_, port, err := net.SplitHostPort(addr)
		switch _, notAPort := strconv.ParseUint(port, 10, 16); {
		case errors.Is(notAPort, strconv.ErrRange):
			report("port "+port+" is above 65535", key)
		case err != nil || notAPort != nil:
			report("must be a host and a port, such as 127.0.0.1:8761", key)
		}
	}
	checkAddr("eureka-addr", s.EurekaAddr)
	checkAddr("xds-addr", s.XDSAddr)
	if s.DNSAddr != "" {
		checkAddr("dns-addr", s.DNSAddr)
	}
	checkTLS := func(prefix, cert, key, clientCA string) {
		switch {
		case cert != "" && key == "":
			report("needs "+prefix+"-key", prefix+"-cert")
		case cert == "" && key != "":
			report("needs "+prefix+"-cert", prefix+"-key")
		case cert == "" && clientCA != "":
			report("needs "+prefix+"-cert and "+prefix+"-key", prefix+"-client-ca")
		}
	}
	checkTLS("tls", s.TLSCert, s.TLSKey, s.TLSClientCA)
	checkTLS("xds-tls", s.XDSTLSCert, s.XDSTLSKey, s.XDSTLSClientCA)
	s.validateEtcd(report)
	s.validatePeers(report)
	s.validateKubernetes(report)
	s.validateIdentity(report)
	s.validateRegion(report)
	if s.MaxInstances < 1 {
		report("must be at least 1", "max-instances")
	}
	if s.SelfPreservationMinLeases < 1 {
		report("must be at least 1", "self-preservation-min-leases")
	}
	if s.SelfPreservationShare < 0 || s.SelfPreservationShare >= 1 {
		report("must be at least 0 and below 1; 0.15 means 15%", "self-preservation-share")
	}
	if s.SelfPreservationWindow == 0 {
		report("must be above 0; to hold nothing, set self-preservation to false", "self-preservation-window")
	}
}
