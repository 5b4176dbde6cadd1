package snapshot

import (
	"cmp"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// setHealthChecks gives every cluster a checker, so that an endpoint becoming suspect changes no cluster.
// Each endpoint says whether it is checked.
func (s Service) setHealthChecks(cluster *clusterv3.Cluster, protocol string, checksSuspects bool) {
	switch {
	case s.HealthPath != "":
		cluster.HealthChecks = []*corev3.HealthCheck{s.policyCheck()}
	case checksSuspects:
		cluster.HealthChecks = []*corev3.HealthCheck{s.suspectCheck(protocol)}
	}
	// Otherwise an instance that has cancelled keeps its traffic until it fails a check.
	cluster.IgnoreHealthOnHostRemoval = cluster.HealthChecks != nil
}

func (s Service) policyCheck() *corev3.HealthCheck {
	check := s.Policy.HealthCheck
	return &corev3.HealthCheck{
		Timeout:  durationpb.New(*check.Timeout),
		Interval: durationpb.New(*check.Interval),
		// Most sidecars never call most services.
		NoTrafficInterval:  durationpb.New(6 * *check.Interval),
		UnhealthyThreshold: count(*check.Failures),
		HealthyThreshold:   count(1),
		HealthChecker: &corev3.HealthCheck_HttpHealthCheck_{HttpHealthCheck: &corev3.HealthCheck_HttpHealthCheck{
			Path:             s.HealthPath,
			ExpectedStatuses: []*typev3.Int64Range{{Start: 200, End: 300}},
		}},
	}
}

const grpcCheckPath = "/rollcall.invalid/Check"

// suspectCheck passes on any answer: the question is only whether a process is still there.
func (s Service) suspectCheck(protocol string) *corev3.HealthCheck {
	check := &corev3.HealthCheck{
		// A new proxy waits this long for a suspect that hangs, before it is ready.
		Timeout:  durationpb.New(max(*s.Policy.Timeouts.Connect, time.Second)),
		Interval: durationpb.New(2 * time.Second),
		// Only later checks are spread. Until its first, a live suspect's traffic goes to other subsets and zones.
		IntervalJitterPercent: 50,
		NoTrafficInterval:     durationpb.New(30 * time.Second),
		UnhealthyThreshold:    count(1),
		HealthyThreshold:      count(1),
		// A kept connection could be closed as idle just as a check is sent on it.
		ReuseConnection: wrapperspb.Bool(false),
	}
	if s.Policy.Protocol == policy.TCP {
		check.HealthChecker = &corev3.HealthCheck_TcpHealthCheck_{TcpHealthCheck: &corev3.HealthCheck_TcpHealthCheck{}}
		return check
	}
	request := &corev3.HealthCheck_HttpHealthCheck{
		// A server may hang up on a Host that its callers never send.
		Host: s.Name, Method: corev3.RequestMethod_OPTIONS, Path: "/",
		ExpectedStatuses: []*typev3.Int64Range{{Start: 200, End: 600}},
	}
	if protocol == policy.HTTP2 {
		// A gRPC server may reset anything but a call. It answers this one with UNIMPLEMENTED, and others with 404.
		request.CodecClientType, request.Method, request.Path = typev3.CodecClientType_HTTP2, corev3.RequestMethod_POST, grpcCheckPath
		request.RequestHeadersToAdd = []*corev3.HeaderValueOption{setHeader("content-type", "application/grpc"), setHeader("te", "trailers")}
		check.TlsOptions = &corev3.HealthCheck_TlsOptions{AlpnProtocols: []string{"h2"}}
	}
	check.HealthChecker = &corev3.HealthCheck_HttpHealthCheck_{HttpHealthCheck: request}
	return check
}

var unchecked = &endpointv3.Endpoint_HealthCheckConfig{DisableActiveHealthCheck: true}

// defersCheck reports whether a suspect is avoided for now, in place of being checked. Envoy takes a cluster into use
// only when its first checks have ended, and one of a frozen instance ends late.
func (b assignmentBuilder) defersCheck(e Endpoint) bool {
	return b.Securing && b.ChecksSuspects && e.IsChecked()
}

// healthCheckConfig says whether and where proxies check an endpoint. Nil has them check its own address.
func (b assignmentBuilder) healthCheckConfig(e Endpoint) *endpointv3.Endpoint_HealthCheckConfig {
	// A cluster has one path, and an instance that has another would fail a check of it.
	hasPath := b.HealthPath != "" && (b.Policy.HealthCheck.Path != "" || e.healthPath == b.HealthPath)
	switch {
	case b.defersCheck(e):
		return unchecked
	case b.HealthPath == "" && (e.IsChecked() || !b.ChecksSuspects):
		return nil
	case !hasPath && !e.Suspect:
		return unchecked
	}
	port := cmp.Or(e.healthPort, e.Port)
	if b.viaSidecar(e) && b.Policy.Protocol == policy.TCP && port != e.Port {
		return unchecked // its sidecar passes bytes to one port only
	}
	return &endpointv3.Endpoint_HealthCheckConfig{PortValue: uint32(b.dialled(e, port)), Hostname: cmp.Or(e.hostName, e.ipAddr).WithPort(port)}
}
