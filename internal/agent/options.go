package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

// Options are the agent's flags. docs/agent.md describes each.
type Options struct {
	App      string
	Port     int
	Secure   bool
	IP       string
	HostName string
	ID       string
	VIP      string
	Zone     string
	Metadata []string // key=value
	// InboundPort is where the agent's own sidecar takes mutual TLS, or 0.
	InboundPort uint16

	Health         string       // a URL, or a path on the service's own port
	HealthIPs      []netip.Addr // where to check the port or the path, in order, if not at IP
	HealthInterval time.Duration
	HealthTimeout  time.Duration

	Heartbeat time.Duration
	Lease     time.Duration

	Command     []string
	Drain       time.Duration
	StopTimeout time.Duration
}

// Validate names each flag that is wrong.
func (o Options) Validate() error {
	var faults []error
	require := func(ok bool, message string) {
		if !ok {
			faults = append(faults, errors.New(message))
		}
	}
	require(strings.TrimSpace(o.App) != "", "--app must be the service's name")
	for _, name := range registry.ByVIP.Services(&registry.Instance{Key: registry.NewKey(strings.TrimSpace(o.App), ""), VIPAddress: o.VIP}) {
		require(name == "" || address.IsName(name), fmt.Sprintf("no caller could name the service %q: --vip, or else --app, must be %s", name, address.NameRule))
	}
	require(o.Port > 0 && o.Port <= 65535, "--port must be from 1 to 65535")
	if o.IP != "" {
		ip, err := netip.ParseAddr(o.IP)
		require(err == nil && (ip.IsGlobalUnicast() || ip.IsLoopback()), "--ip must be an IP address that callers can reach")
	}
	for _, pair := range o.Metadata {
		require(strings.Index(pair, "=") > 0, "--metadata must look like key=value")
	}
	if o.Health != "" {
		target, err := url.Parse(o.healthURL("127.0.0.1"))
		require(err == nil && (target.Scheme == "http" || target.Scheme == "https") && target.Host != "",
			"--health must be a path such as /health, or an http or https URL")
	}
	require(o.HealthInterval > 0, "--health-interval must be more than 0")
	require(o.HealthTimeout > 0, "--health-timeout must be more than 0")
	require(o.Heartbeat >= time.Second && o.Heartbeat%time.Second == 0, "--heartbeat must be a whole number of seconds")
	require(o.Lease == 0 || o.Lease >= 2*o.Heartbeat && o.Lease%time.Second == 0, "--lease must be a whole number of seconds, and at least two heartbeats")
	require(o.Drain >= 0, "--drain must not be negative")
	require(o.StopTimeout >= 0, "--stop-timeout must not be negative")
	return errors.Join(faults...)
}

func (o Options) addr(host string) string { return net.JoinHostPort(host, strconv.Itoa(o.Port)) }

// baseURL has the host name under TLS, since that is what a certificate names.
func (o Options) baseURL(ip string) string {
	if o.Secure {
		return "https://" + o.addr(cmp.Or(o.HostName, ip))
	}
	return "http://" + o.addr(ip)
}

func (o Options) healthURL(ip string) string {
	if strings.HasPrefix(o.Health, "/") {
		return o.baseURL(ip) + o.Health
	}
	return o.Health
}

func (o Options) health(ip string) health {
	var checks []func(context.Context) error
	for _, at := range o.HealthIPs {
		checks = append(checks, o.checkAt(at.String()))
	}
	if checks == nil {
		checks = append(checks, o.checkAt(ip))
	}
	return health{check: firstListening(checks), interval: o.HealthInterval, timeout: o.HealthTimeout}
}

func (o Options) checkAt(ip string) func(context.Context) error {
	if o.Health != "" {
		return answers(o.healthURL(ip))
	}
	return connects(o.addr(ip))
}

func (o Options) instance(ip string) registry.Instance {
	app := strings.TrimSpace(o.App)
	machine, _ := os.Hostname() // without one, the IP will do
	instance := registry.Instance{
		Key: registry.NewKey(app, cmp.Or(o.ID, fmt.Sprintf("%s:%s:%d", cmp.Or(machine, ip), app, o.Port))),
		// Java callers dial the host name, and a container's own rarely resolves.
		HostName:        cmp.Or(o.HostName, ip),
		IPAddr:          ip,
		Port:            registry.Port{Number: o.Port, Enabled: !o.Secure},
		SecurePort:      registry.Port{Number: 443},
		CountryID:       1,
		DataCenter:      registry.DataCenter{Name: "MyOwn"},
		RenewalInterval: o.Heartbeat,
		LeaseDuration:   cmp.Or(o.Lease, 3*o.Heartbeat),
		HomePageURL:     o.baseURL(ip) + "/",
		HealthCheckURL:  o.baseURL(ip), // Spring Boot Admin fails on an instance that has none
		VIPAddress:      cmp.Or(o.VIP, app),
	}
	if o.Secure {
		instance.SecurePort = registry.Port{Number: o.Port, Enabled: true}
		instance.SecureVIPAddress = instance.VIPAddress
	}
	// A full URL may work only from here, and a query may hold a secret.
	if strings.HasPrefix(o.Health, "/") && !strings.Contains(o.Health, "?") {
		instance.HealthCheckURL = o.healthURL(ip)
	}
	metadata := map[string]string{}
	for _, pair := range o.Metadata {
		key, value, _ := strings.Cut(pair, "=")
		metadata[key] = value
	}
	if o.Zone != "" {
		metadata["zone"] = o.Zone
	}
	if o.InboundPort != 0 {
		metadata[workload.InboundPortLabel] = strconv.Itoa(int(o.InboundPort))
	}
	instance.Metadata = registry.MetadataOf(metadata)
	return instance
}
