package auth

import (
	"errors"
	"io"
	"net"

	"go.uber.org/zap"
	"google.golang.org/grpc/credentials"
)

// loggedHandshakes says why a proxy could not connect, which gRPC keeps to itself.
type loggedHandshakes struct {
	credentials.TransportCredentials
	log *zap.Logger
}

func (l loggedHandshakes) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := l.TransportCredentials.ServerHandshake(raw)
	// A TCP health check connects and says nothing.
	if err != nil && !errors.Is(err, io.EOF) {
		l.log.Warn("a TLS handshake on the xDS port failed", zap.Stringer("from", raw.RemoteAddr()), zap.Error(err))
	}
	return conn, info, err
}
