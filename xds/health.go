package xds

import (
	"context"
	"time"

	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
)

// health is gRPC's health service. Every service name gets the same answer, since all wait on one gate.
type health struct {
	healthv1.UnimplementedHealthServer
	gate     Gate
	stopping <-chan struct{}
}

func (h health) current() healthv1.HealthCheckResponse_ServingStatus {
	if h.gate.Ready() {
		return healthv1.HealthCheckResponse_SERVING
	}
	return healthv1.HealthCheckResponse_NOT_SERVING
}

func (h health) Check(context.Context, *healthv1.HealthCheckRequest) (*healthv1.HealthCheckResponse, error) {
	return &healthv1.HealthCheckResponse{Status: h.current()}, nil
}

func (h health) Watch(_ *healthv1.HealthCheckRequest, stream healthv1.Health_WatchServer) error {
	// The gate does not announce that it closes.
	poll := time.NewTicker(250 * time.Millisecond)
	defer poll.Stop()
	told := healthv1.HealthCheckResponse_UNKNOWN
	for {
		if now := h.current(); now != told {
			told = now
			if err := stream.Send(&healthv1.HealthCheckResponse{Status: now}); err != nil {
				return err
			}
		}
		select {
		case <-poll.C:
		case <-h.stopping:
			return stream.Send(&healthv1.HealthCheckResponse{Status: healthv1.HealthCheckResponse_NOT_SERVING})
		case <-stream.Context().Done():
			return closingStatus(context.Cause(stream.Context()))
		}
	}
}
