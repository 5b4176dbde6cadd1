package proxyless

import (
	"context"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/xds"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/proxyless/scenario"
)

func TestGo(t *testing.T) {
	t.Parallel()
	scenario.Run(t, startCaller)
}

func TestGoEjectsAnInstanceThatFails(t *testing.T) {
	t.Parallel()
	scenario.RunEjection(t, startCaller)
}

func TestGoAvoidsAnInstanceThatHangs(t *testing.T) {
	t.Parallel()
	scenario.RunLeastRequest(t, startCaller)
}

func TestGoAcceptsGeneratedPolicies(t *testing.T) {
	t.Parallel()
	scenario.RunGeneratedPolicies(t, startCaller, 50, 4)
}

func startCaller(t *testing.T, bootstrap, addr string) {
	// GRPC_XDS_BOOTSTRAP is read once, before any test has a server.
	resolver, err := xds.NewXDSResolverWithConfigForTesting([]byte(bootstrap))
	harness.Must(t, err)
	var mu sync.Mutex
	conns := map[string]*grpc.ClientConn{}
	connect := func(target string) (conn *grpc.ClientConn, err error) {
		mu.Lock()
		defer mu.Unlock()
		if conn = conns[target]; conn != nil {
			return conn, nil
		}
		if conn, err = grpc.NewClient(target, grpc.WithResolvers(resolver), grpc.WithTransportCredentials(insecure.NewCredentials())); err == nil {
			conns[target] = conn
			t.Cleanup(func() { conn.Close() })
		}
		return conn, err
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 12*time.Second)
		defer cancel()
		ctx = metadata.AppendToOutgoingContext(ctx, scenario.TrackHeader, r.Header.Get(scenario.TrackHeader))
		var name string
		conn, err := connect("xds://" + r.URL.Path)
		if err == nil {
			err = conn.Invoke(ctx, scenario.Method, "", &name, grpc.ForceCodec(scenario.Text{}))
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		w.Header().Set(harness.BackendHeader, name)
	})}
	listener, err := net.Listen("tcp", addr)
	harness.Must(t, err)
	go server.Serve(listener) //nolint:errcheck // A caller that stops serving fails the requests to it.
	t.Cleanup(func() { server.Close() })
}
