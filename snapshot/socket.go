package snapshot

import (
	"math"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
)

// Linux's numbers for the socket option.
const (
	ipprotoTCP     = 6
	tcpUserTimeout = 18
)

// unacknowledgedLimit ends a connection whose data has gone unacknowledged for so long. Keepalive probes are not sent
// while data is outstanding, so a request to a machine that has vanished would otherwise wait for about 15 minutes.
func unacknowledgedLimit(limit time.Duration) *corev3.BindConfig {
	if limit == 0 {
		return nil
	}
	return &corev3.BindConfig{SocketOptions: []*corev3.SocketOption{{
		Level: ipprotoTCP,
		Name:  tcpUserTimeout,
		Value: &corev3.SocketOption_IntValue{IntValue: min(limit.Milliseconds(), math.MaxInt32)},
	}}}
}
