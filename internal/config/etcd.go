package config

import (
	"net/url"
	"strings"
	"time"
)

// EtcdSettings keep a node's registry in etcd.
type EtcdSettings struct {
	Etcd             []string      `yaml:"etcd" help:"URL of an etcd member; nodes that share an etcd and a prefix share a registry"`
	EtcdPrefix       string        `yaml:"etcd-prefix" help:"what the fleet's keys in etcd start with (default /rollcall)"`
	EtcdUser         string        `yaml:"etcd-user" help:"user name for etcd"`
	EtcdPasswordFile string        `yaml:"etcd-password-file" path:"true" help:"file with etcd-user's password"`
	EtcdCA           string        `yaml:"etcd-ca" path:"true" help:"CA file that verifies etcd (default: the system's)"`
	EtcdCert         string        `yaml:"etcd-cert" path:"true" help:"client certificate file to show etcd"`
	EtcdKey          string        `yaml:"etcd-key" path:"true" help:"key file for etcd-cert"`
	EtcdHistory      time.Duration `yaml:"etcd-history" help:"how much of etcd's history to keep when compacting it (default 5m)"`
	EtcdNoCompaction bool          `yaml:"etcd-no-compaction" help:"never compact etcd, because it or another of its users does"`
	AdvertiseURL     string        `yaml:"advertise-url" help:"URL at which the other nodes on etcd reach this one's Eureka port (default: made from eureka-addr)"`
}

// EtcdEndpoints returns the members' URLs as etcd's client wants them. A bare address is taken for plain HTTP.
func (s EtcdSettings) EtcdEndpoints() []string {
	endpoints := make([]string, len(s.Etcd))
	for i, endpoint := range s.Etcd {
		if !strings.Contains(endpoint, "://") {
			endpoint = "http://" + endpoint
		}
		endpoints[i] = strings.ToLower(strings.TrimRight(endpoint, "/"))
	}
	return endpoints
}

// validateEtcd repeats no URL in its messages, since one may hold a password.
func (s Settings) validateEtcd(report func(message string, path ...string)) {
	if len(s.Etcd) == 0 {
		if s.EtcdPrefix+s.EtcdUser+s.EtcdPasswordFile+s.EtcdCA+s.EtcdCert+s.EtcdKey != "" {
			report("is needed, since other etcd settings are given", "etcd")
		}
		return
	}
	if s.DataDir != "" {
		report("cannot be combined with etcd: such a node keeps no state of its own", "data-dir")
	}
	schemes := map[string]bool{}
	for _, endpoint := range s.EtcdEndpoints() {
		switch parsed := parseRoot(endpoint); {
		case strings.Contains(endpoint, "@"):
			report("takes no credentials in a URL: use etcd-user and etcd-password-file", "etcd")
		case parsed == nil || parsed.Port() == "":
			report("must be a URL with a port and no path, such as https://etcd-1.example.com:2379", "etcd")
		default:
			schemes[parsed.Scheme] = true
		}
	}
	if len(schemes) > 1 {
		report("must be all http or all https", "etcd")
	} else if schemes["http"] && s.EtcdCA+s.EtcdCert != "" {
		report("must be https for etcd-ca or etcd-cert to be used", "etcd")
	}
	if (s.EtcdCert == "") != (s.EtcdKey == "") {
		report("and etcd-key go together", "etcd-cert")
	}
	if (s.EtcdUser == "") != (s.EtcdPasswordFile == "") {
		report("and etcd-password-file go together", "etcd-user")
	}
	if s.EtcdHistory != 0 && s.EtcdHistory < time.Second {
		report("must be at least 1s", "etcd-history")
	}
	if s.AdvertiseURL != "" && parseRoot(s.AdvertiseURL) == nil {
		report("must be a URL with no credentials and no path, such as http://10.0.0.2:8761", "advertise-url")
	}
}

// parseRoot returns nil for all but an HTTP URL that is only a scheme and a host.
func parseRoot(text string) *url.URL {
	parsed, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" ||
		*parsed != (url.URL{Scheme: parsed.Scheme, Host: parsed.Host}) {
		return nil
	}
	return parsed
}
