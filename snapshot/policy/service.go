package policy

import "time"

// Values of the settings that are enumerations.
const (
	RoundRobin   = "round-robin"
	LeastRequest = "least-request"
	Random       = "random"
	Hash         = "hash"

	SameAsCaller = "same-as-caller"
	HTTP1        = "http1"
	HTTP2        = "http2"
	TCP          = "tcp"

	PreferZone = "prefer"
	OnlyZone   = "only"
	IgnoreZone = "ignore"

	ByIPAddr   = "ip-addr"
	ByHostName = "host-name"

	LogFailed = "failed"
	LogNone   = "none"
)

// Service is one service's policy.
type Service struct {
	Settings  `yaml:",inline"`
	Subsets   map[string]map[string]string `yaml:"subsets,omitempty" help:"Named groups of instances, each given as the metadata that its members have."`
	Routes    []Route                      `yaml:"routes,omitempty" help:"Where a request goes, and what happens to it on the way. The first route that matches wins; with none, any instance may."`
	Endpoints []Endpoint                   `yaml:"endpoints,omitempty" help:"Fixed addresses, used instead of registered instances."`
	Rollout   *Rollout                     `yaml:"rollout,omitempty" help:"Try each new version on a share of the calls, and step it up or roll it back by what they show."`
	LocalPort int                          `yaml:"local-port,omitempty" help:"A port on which each sidecar that gets the service leads to it, whatever the Host. With protocol: tcp, it is how a caller reaches the service through a sidecar."`

	HostHeader string `yaml:"host-header,omitempty" enum:"caller,instance" help:"The Host that a proxy sends: the caller's, or the instance's own. The default is instance if an endpoint has a host name, and otherwise caller."`

	Access `yaml:",inline"`

	// Combine works these out from every service's routes.
	rules                       []Rule
	isDestination, timedByRoute bool
}

// Settings can be given for one service or as defaults. A zero field is not set.
type Settings struct {
	Balancing      string         `yaml:"balancing,omitempty" enum:"round-robin,least-request,random,hash" help:"How an instance is chosen. The default is least-request, which avoids instances that are frozen or slow."`
	Hash           *RequestKey    `yaml:"hash,omitempty" help:"What hash balancing hashes."`
	Sticky         *RequestKey    `yaml:"sticky,omitempty" help:"Keep a caller on its first instance, with a cookie or header that the proxy sets and the caller sends back."`
	SlowStart      *time.Duration `yaml:"slow-start,omitempty" help:"Raise a new instance's share gradually over this long. For round-robin and least-request."`
	HintHeader     *string        `yaml:"hint-header,omitempty" help:"Send a request with this header, X-SC-LB-Hint in Spring, to the instances whose hint metadata equals it, if there are any."`
	Protocol       string         `yaml:"protocol,omitempty" enum:"same-as-caller,http1,http2,tcp" help:"What the proxy speaks to instances. The default is same-as-caller, which on a gateway means http1. With tcp, bytes pass unread."`
	Address        string         `yaml:"address,omitempty" enum:"ip-addr,host-name" help:"The field of a registration to connect to. The default is ip-addr."`
	SubsetFallback *bool          `yaml:"subset-fallback,omitempty" help:"Send a subset's requests to the service's other instances while none of its own can serve. The default is true; with false they fail."`
	Zones          Zones          `yaml:"zones,omitempty" help:"How a proxy that has a zone treats other zones."`
	Failover       []string       `yaml:"failover,omitempty" help:"The regions to use, in order, while no instance in this one can serve. The default is none: calls never leave the region."`
	Timeouts       Timeouts       `yaml:"timeouts,omitempty" help:"How long to wait."`
	Retries        Retries        `yaml:"retries,omitempty" help:"When to try another instance."`
	Limits         Limits         `yaml:"limits,omitempty" help:"What one proxy may have open to the service. Past a limit, requests get a 503 at once."`
	Outliers       Outliers       `yaml:"outliers,omitempty" help:"When a proxy stops using an instance that fails."`
	HealthCheck    *HealthCheck   `yaml:"health-check,omitempty" help:"Have each proxy poll each instance's health URL."`
	TLS            UpstreamTLS    `yaml:"tls,omitempty" help:"How to connect to instances whose secure port is enabled."`
	MTLS           string         `yaml:"mtls,omitempty" enum:"permissive,strict" help:"With permissive, the default, proxies use mutual TLS wherever both ends have a certificate. With strict, they never call without it."`
}

// RequestKey is a part of a request. At most one field is set.
type RequestKey struct {
	Header string `yaml:"header,omitempty" help:"A header's name."`
	Cookie string `yaml:"cookie,omitempty" help:"A cookie's name."`
}

// Zones keeps traffic near its caller.
type Zones struct {
	Mode       string `yaml:"mode,omitempty" enum:"prefer,only,ignore" help:"Prefer the proxy's own zone, use only that zone, or ignore zones. The default is prefer."`
	SpillBelow *int   `yaml:"spill-below,omitempty" help:"Use all zones alike while the own zone has less than this percentage of the average other zone's capacity. The default is 50."`
}

// Timeouts are off where they are zero.
type Timeouts struct {
	Connect        *time.Duration `yaml:"connect,omitempty" help:"For a connection, its TLS handshake included. The default is 1s."`
	Request        *time.Duration `yaml:"request,omitempty" help:"For the whole response, retries included. It cuts streams and downloads too. The default is 0s, no limit."`
	PerTry         *time.Duration `yaml:"per-try,omitempty" help:"For each attempt's response to begin. The default is 0s, no limit."`
	Idle           *time.Duration `yaml:"idle,omitempty" help:"For a request or stream on which nothing is sent either way. The default is 1h."`
	Unacknowledged *time.Duration `yaml:"unacknowledged,omitempty" help:"For an instance's machine to take data sent to it, which ends requests to one that has vanished. Envoys must run on Linux. The default is 20s where Rollcall does, and otherwise 0s."`
	IdleConnection *time.Duration `yaml:"idle-connection,omitempty" help:"Close an unused connection after this long. Keep it under the instances' own keep-alive time. The default is 1s."`
}

// Retries always cover requests that never reached an application. The other fields widen that.
type Retries struct {
	Count        *int           `yaml:"count,omitempty" help:"The most retries for one request. The default is 10, or 3 with statuses, no-response or grpc-statuses."`
	BodyMiB      *int           `yaml:"body-mib,omitempty" help:"How many MiB of each request's body a proxy keeps in memory, to send again. The default is 32 in a sidecar and 1 in a gateway."`
	Statuses     []int          `yaml:"statuses,omitempty" help:"Also retry responses with these HTTP statuses."`
	NoResponse   *bool          `yaml:"no-response,omitempty" help:"Also retry after a reset or a per-try timeout, when the instance may have acted on the request."`
	Methods      []string       `yaml:"methods,omitempty" enum:"GET,HEAD,OPTIONS,PUT,DELETE,POST,PATCH" help:"The methods that statuses and no-response apply to. The default is GET, HEAD and OPTIONS."`
	GRPCStatuses []string       `yaml:"grpc-statuses,omitempty" enum:"cancelled,deadline-exceeded,internal,resource-exhausted,unavailable" help:"Also retry gRPC calls that end with these statuses."`
	Backoff      *time.Duration `yaml:"backoff,omitempty" help:"The longest wait before the first retry. It doubles with each, up to ten times this. The default is 2ms, or 10ms with statuses, no-response or grpc-statuses."`
}

// Limits are circuit breakers.
type Limits struct {
	Connections            *int `yaml:"connections,omitempty" help:"Open connections. The default is 100000."`
	ConnectionsPerInstance *int `yaml:"connections-per-instance,omitempty" help:"Open connections to one instance. The default is no limit."`
	Requests               *int `yaml:"requests,omitempty" help:"Requests in progress. The default is 100000."`
	Pending                *int `yaml:"pending,omitempty" help:"Requests waiting for a connection. The default is 100000."`
}

// Outliers are instances that a proxy ejects for a while.
type Outliers struct {
	ConnectFailures *int           `yaml:"connect-failures,omitempty" help:"Eject after this many failed connections in a row; 0 never does. The default is 2."`
	ServerErrors    *int           `yaml:"server-errors,omitempty" help:"Eject after this many 5xx responses in a row; 0 never does. The default is 5."`
	EjectFor        *time.Duration `yaml:"eject-for,omitempty" help:"How long a first ejection lasts. Repeats last longer, up to six times this. The default is 10s."`
	MaxPercent      *int           `yaml:"max-percent,omitempty" help:"The most instances to eject, as a percentage. The default is 50, or 100 with protocol: tcp. When all are ejected, all are tried."`
}

// HealthCheck is on wherever it is given, unless Enabled says otherwise.
type HealthCheck struct {
	Enabled  *bool          `yaml:"enabled,omitempty" help:"Set to false to switch off a check that the defaults ask for."`
	Path     string         `yaml:"path,omitempty" help:"The path to fetch. The default is the path of the instances' healthCheckUrl."`
	Interval *time.Duration `yaml:"interval,omitempty" help:"The time between checks. The default is 10s."`
	Timeout  *time.Duration `yaml:"timeout,omitempty" help:"How long a check may take. The default is 2s."`
	Failures *int           `yaml:"failures,omitempty" help:"How many checks in a row may go unanswered before the instance is avoided. An error status counts at once. The default is 2."`
}

// UpstreamTLS names files on the proxy's machine.
type UpstreamTLS struct {
	CAFile     string `yaml:"ca-file,omitempty" help:"The CAs to trust, as a PEM file on the proxy's machine. The default is /etc/ssl/certs/ca-certificates.crt."`
	CertFile   string `yaml:"cert-file,omitempty" help:"A client certificate to present."`
	KeyFile    string `yaml:"key-file,omitempty" help:"The client certificate's private key."`
	ServerName string `yaml:"server-name,omitempty" help:"The name that certificates must have. The default is each instance's hostName, or the service's name where that is an IP address."`
}

// Endpoint is an instance that does not register.
type Endpoint struct {
	Address  string            `yaml:"address" help:"A host name or IP address, and a port: db.example.com:8080."`
	TLS      bool              `yaml:"tls,omitempty" help:"Connect over verified TLS."`
	Metadata map[string]string `yaml:"metadata,omitempty" help:"As an instance's metadata: zone, weight, and keys for subsets."`
}
