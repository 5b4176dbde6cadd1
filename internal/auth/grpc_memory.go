package auth

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/net/http2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/rollcall-mesh/rollcall/internal/quota"
	"github.com/rollcall-mesh/rollcall/internal/refusal"
)

// This file claims the memory that gRPC calls hold outside their handlers.

const (
	// callBytes is what a call's goroutines and buffers take.
	callBytes = 32 << 10
	// unreadBytes is the window that a client can fill while a handler is blocked in sending, and so does not read.
	unreadBytes = 1 << 20
	// pieceBytes is what gRPC takes to queue one piece of a message.
	pieceBytes = 64

	frameHeaderBytes   = 9
	messageHeaderBytes = 5
)

// claimCall is gRPC's tap. It runs before a call has a goroutine, and before its caller is known.
func claimCall(ctx context.Context, call *tap.Info) (context.Context, error) {
	remote, _ := peer.FromContext(ctx) // a server's context always has one
	claim, size := connAt(remote.LocalAddr).output.Claim(), callBytes+sizeOfHeaders(call.Header)
	if !isDiscovery(call.FullMethodName) && call.FullMethodName != loadReports && !strings.HasPrefix(call.FullMethodName, healthService) {
		size += unreadBytes
	}
	if err := claim.Grow(size); err != nil {
		return ctx, status.Error(codes.ResourceExhausted, err.Error())
	}
	context.AfterFunc(ctx, claim.Release)
	return quota.With(ctx, claim), nil
}

// meteredCredentials puts a messageMeter on each connection, inside any TLS.
type meteredCredentials struct {
	credentials.TransportCredentials
	guard *Guard
}

func (m meteredCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := m.TransportCredentials.ServerHandshake(raw)
	if err != nil {
		// gRPC keeps the reason to itself. A TCP health check connects and says nothing.
		if !errors.Is(err, io.EOF) {
			m.guard.sampled.Warn("a TLS handshake on the xDS port failed", zap.Stringer("from", raw.RemoteAddr()), zap.Error(err))
		}
		return nil, nil, err
	}
	return &meteredConn{Conn: conn, guard: m.guard, limited: connAt(raw.LocalAddr()), meter: newMessageMeter()}, info, nil
}

type meteredConn struct {
	net.Conn
	guard   *Guard
	limited *limitedConn
	meter   messageMeter
}

// Read cannot refuse one call, so past the limit it tells all the connection's streams why, and ends it.
func (c *meteredConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	before := c.meter.unfinishedBytes
	// Most reads are whole acknowledgements, and the claim is not in the processor's cache.
	if c.meter.follow(data[:n]); c.meter.unfinishedBytes == before {
		return n, err
	}
	if err := c.limited.unhandled.Resize(c.meter.unfinishedBytes); err != nil {
		if _, isLimit := errors.AsType[*quota.Error](err); isLimit {
			c.guard.endSessionsOn(c.limited, refusal.Busy(err))
			time.Sleep(lingerTime)
		}
		return 0, err
	}
	return n, err
}

// messageMeter follows a client's HTTP/2 frames to count the bytes of unfinished gRPC messages. gRPC gathers
// a whole message before any hook sees it, on every stream at once. It also checks the frames, so this does not.
type messageMeter struct {
	unfinishedBytes int
	unfinished      map[uint32]partialMessage

	// header holds the current frame's, as far as it has come. Then data bytes of messages follow, then skip others.
	header          [frameHeaderBytes]byte
	headerRead      int
	data, skip      int
	awaitsPadLength bool
}

type partialMessage struct{ read, size, claimed int }

func newMessageMeter() messageMeter {
	return messageMeter{skip: len(http2.ClientPreface), unfinished: map[uint32]partialMessage{}}
}

func (m *messageMeter) follow(input []byte) {
	for n := 0; len(input) > 0; input = input[n:] {
		switch {
		case m.awaitsPadLength:
			n, m.awaitsPadLength = 1, false
			m.skip = int(input[0])
			m.data -= 1 + m.skip
		case m.data > 0:
			n = min(m.data, len(input))
			m.data -= n
			m.followMessages(input[:n])
		case m.skip > 0:
			n = min(m.skip, len(input))
			m.skip -= n
		default:
			n = copy(m.header[m.headerRead:], input)
			if m.headerRead += n; m.headerRead == frameHeaderBytes {
				m.startFrame()
			}
		}
	}
}

func (m *messageMeter) stream() uint32 { return binary.BigEndian.Uint32(m.header[5:]) &^ (1 << 31) }

func (m *messageMeter) startFrame() {
	length := int(binary.BigEndian.Uint32(m.header[:]) >> 8)
	m.headerRead, m.data, m.skip = 0, 0, length
	switch http2.FrameType(m.header[3]) {
	case http2.FrameData:
		m.data, m.skip, m.awaitsPadLength = length, 0, http2.Flags(m.header[4]).Has(http2.FlagDataPadded)
	case http2.FrameRSTStream:
		m.take()
	}
}

// take removes the current stream's unfinished message from the count, and returns it.
func (m *messageMeter) take() (message partialMessage) {
	if m.unfinishedBytes == 0 {
		return message
	}
	message = m.unfinished[m.stream()]
	delete(m.unfinished, m.stream())
	m.unfinishedBytes -= message.claimed
	return message
}

func (m *messageMeter) followMessages(data []byte) {
	message := m.take()
	for n := 0; len(data) > 0; data = data[n:] {
		if n = 1; message.read >= messageHeaderBytes {
			n = min(len(data), messageHeaderBytes+message.size-message.read)
		} else if message.read > 0 { // the first byte is a flag
			message.size = message.size<<8 | int(data[0])
		}
		message.read, message.claimed = message.read+n, message.claimed+n
		if message.read == messageHeaderBytes+message.size {
			message = partialMessage{}
		}
	}
	if message.read > 0 {
		message.claimed += pieceBytes
		m.unfinished[m.stream()] = message
		m.unfinishedBytes += message.claimed
	}
}
