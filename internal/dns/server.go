// Package dns answers A, AAAA and SRV queries for services, from the endpoints that proxies get. It is the
// authority for one zone, and asks no other server anything.
package dns

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

const (
	// maxUDPSize fits any IPv6 packet, so that no answer is fragmented.
	maxUDPSize = 1232
	// maxPendingUDP bounds the queries that wait while the catalog takes in a large change.
	maxPendingUDP = 4096
	writeTimeout  = 5 * time.Second
)

// Catalog is where the answers come from.
type Catalog interface {
	// Endpoints returns the same slice for as long as the service is unchanged.
	Endpoints(service string) (endpoints []snapshot.Endpoint, found bool)
	Services() []string
}

// Options configure a Server. All are required.
type Options struct {
	Catalog Catalog
	// Ready reports whether the catalog is complete, and Allowed whether callers may read it.
	Ready, Allowed func() bool
}

// Server answers queries for the zone rollcall.internal.
type Server struct {
	opts       Options
	zone       zone
	pendingUDP *semaphore.Weighted
	budget     budget
}

// New returns a server that is not listening yet.
func New(opts Options) *Server {
	return &Server{opts: opts, zone: zone{catalog: opts.Catalog}, pendingUDP: semaphore.NewWeighted(maxPendingUDP)}
}

// Serve answers on both sockets until ctx is done, and closes them.
func (s *Server) Serve(ctx context.Context, udp net.PacketConn, tcp net.Listener) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, server := range []*dns.Server{
		{PacketConn: udp, Handler: dns.HandlerFunc(s.serveUDP), UDPSize: maxUDPSize},
		{Listener: timedListener{tcp}, Handler: dns.HandlerFunc(s.serveTCP)},
	} {
		// Shutdown does nothing to a server that has yet to start, and fails only then.
		server.NotifyStartedFunc = func() { context.AfterFunc(ctx, func() { _ = server.Shutdown() }) }
		group.Go(server.ActivateAndServe)
	}
	group.Go(func() error {
		s.zone.forgetUnused(ctx)
		return nil
	})
	if err := group.Wait(); err != nil {
		return fmt.Errorf("serving DNS: %w", err)
	}
	return nil
}

func (s *Server) serveUDP(w dns.ResponseWriter, query *dns.Msg) {
	if !s.pendingUDP.TryAcquire(1) {
		return // the client asks again
	}
	defer s.pendingUDP.Release(1)
	size := dns.MinMsgSize
	if edns := query.IsEdns0(); edns != nil {
		size = min(max(size, int(edns.UDPSize())), maxUDPSize)
	}
	reply := s.reply(query, size)
	from := w.RemoteAddr().(*net.UDPAddr).AddrPort().Addr()
	if !s.budget.spend(from, reply.Len()-query.Len()) {
		reply = emptyReply(query)
		reply.Truncated = true // a real client comes back over TCP
	}
	_ = w.WriteMsg(reply) // the client asks again
}

func (s *Server) serveTCP(w dns.ResponseWriter, query *dns.Msg) {
	reply := s.reply(query, dns.MaxMsgSize)
	reply.Truncated = false // no transport holds more, and clients would discard the sample
	if w.WriteMsg(reply) != nil {
		w.Close()
	}
}

// timedListener keeps a client that does not read from holding its connection for ever. The library limits only reads.
type timedListener struct{ net.Listener }

func (l timedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return timedConn{conn}, nil
}

type timedConn struct{ net.Conn }

func (c timedConn) Write(data []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(writeTimeout)) // fails only on a closed connection, as the write then does
	return c.Conn.Write(data)
}
