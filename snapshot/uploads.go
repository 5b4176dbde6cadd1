package snapshot

import (
	"time"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// A gateway keeps little of a body, and Envoy goes on reading one while a retry waits. So a larger upload gets past an
// instance that refuses it only if the retry comes before the part that is kept has arrived.

// gatewayReadBytes is the most that a gateway reads from a connection in one turn of its event loop. A refusal and its
// retry take a few turns.
const gatewayReadBytes = 32 << 10

// retryAtOnce has the first retry follow with no wait, unless the policy has chosen a slower pace. Envoy draws whole
// milliseconds below the base interval. Later retries still back off, which gives reports the time to take effect.
func retryAtOnce(routes []*routev3.Route, retries policy.Retries) {
	if *retries.Backoff > policy.QuickBackoff {
		return
	}
	pace := &routev3.RetryPolicy_RetryBackOff{BaseInterval: durationpb.New(time.Millisecond), MaxInterval: durationpb.New(10 * *retries.Backoff)}
	for _, route := range routes {
		if own := route.GetRoute().GetRetryPolicy(); own != nil {
			own.RetryBackOff = pace
		}
	}
}
