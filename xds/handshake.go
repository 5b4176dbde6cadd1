package xds

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc/credentials"
)

// loggedHandshakes says why a proxy could not connect, which gRPC keeps to itself.
type loggedHandshakes struct {
	credentials.TransportCredentials
	log *zap.Logger
}

func serverCredentials(config *tls.Config, log *zap.Logger) credentials.TransportCredentials {
	sampled := zap.New(zapcore.NewSamplerWithOptions(log.Core(), time.Second, 10, 0))
	return loggedHandshakes{credentials.NewTLS(config), sampled}
}

func (l loggedHandshakes) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := l.TransportCredentials.ServerHandshake(raw)
	// A TCP health check connects and says nothing.
	if err != nil && !errors.Is(err, io.EOF) {
		l.log.Warn("a TLS handshake on the xDS port failed", zap.Stringer("from", raw.RemoteAddr()), zap.Error(err))
	}
	return conn, info, err
}
