package sidecar

import (
	"context"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
	"github.com/rollcall-mesh/rollcall/xds"
)

// reportTimeout is for each server, and delays the exit only while one is out of reach.
const reportTimeout = time.Second

// reportStopped tells one server that Envoy has ended for good. Rollcall would otherwise have to assume that it is
// cut off and still routes, and drains would wait for it.
func (s *sidecar) reportStopped() (failures error) {
	for _, server := range s.node.Servers {
		err := s.reportStoppedTo(server)
		if err == nil {
			return nil
		}
		failures = errors.Join(failures, err)
	}
	return failures
}

func (s *sidecar) reportStoppedTo(server string) error {
	security := insecure.NewCredentials()
	if s.node.CAFile != "" {
		transport, err := client.TLSFiles{CA: s.node.CAFile, Cert: s.node.CertFile, Key: s.node.KeyFile, FlagPrefix: "--"}.Transport()
		if err != nil {
			return err
		}
		security = credentials.NewTLS(transport.TLSClientConfig)
	}
	token, err := s.opts.token()
	if err != nil {
		return err
	}
	conn, err := grpc.NewClient("passthrough:///"+server, grpc.WithTransportCredentials(security), grpc.WithContextDialer(dialLikeEnvoy))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), reportTimeout)
	defer cancel()
	if token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	return xds.ReportStopped(ctx, conn, xds.Stopped{Node: s.node.ID, Cluster: s.node.Name, Dialled: s.dialled, Ran: time.Since(s.started)})
}

// dialLikeEnvoy prefers IPv4 and uses no proxy, so that the server sees the address that Envoy had.
func dialLikeEnvoy(ctx context.Context, server string) (net.Conn, error) {
	var dialer net.Dialer
	if conn, err := dialer.DialContext(ctx, "tcp4", server); err == nil {
		return conn, nil
	}
	return dialer.DialContext(ctx, "tcp", server)
}
