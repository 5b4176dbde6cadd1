package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// drainTimeout is how long requests in flight get to finish at shutdown.
const drainTimeout = 5 * time.Second

// rawRoute is a handler whose paths a ServeMux would damage by cleaning them.
type rawRoute struct {
	owns func(*http.Request) bool
	http.Handler
}

func (n *node) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for _, route := range n.routes {
		if route.owns(r) {
			route.ServeHTTP(w, r)
			return
		}
	}
	n.mux.ServeHTTP(w, r)
}

func (n *node) serveHTTP() {
	n.routeProbes()
	server, listener := n.guard.HTTPServer(n, n.eurekaListener)
	n.servers = append(n.servers, func(ctx context.Context) error {
		failed := make(chan error, 1)
		go func() { failed <- server.Serve(listener) }()
		select {
		case err := <-failed:
			return fmt.Errorf("serving Eureka: %w", err)
		case <-ctx.Done():
		}
		draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
		defer cancel()
		if err := server.Shutdown(draining); !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		return server.Close()
	})
}

// routeProbes needs no credentials, since load balancers and kubelets have none.
func (n *node) routeProbes() {
	n.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	n.mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if reason := n.gate.Reason(); reason != "" {
			http.Error(w, reason, http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	// Load balancers and Services in front of Eureka check these, and a warming node needs their registrations.
	for _, group := range []string{"", "/liveness", "/readiness"} {
		n.mux.HandleFunc("GET /actuator/health"+group, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, `{"status":"UP"}`)
		})
	}
}
