package load

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"net"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/protobuf/proto"
)

const (
	streamID      = 1
	defaultWindow = 65535
	maxFrame      = 16384
	// envoyWindow is how much Envoy lets a server send ahead.
	envoyWindow = 256 << 20
	// prefixBytes come before each gRPC message: a flag and a length.
	prefixBytes = 5
)

// stream is one gRPC call on a connection of its own, driven by one goroutine. grpc-go's client would spend more
// on each message than the servers under test do.
type stream struct {
	*buffers
	frames *http2.Framer

	connWindow, streamWindow int
	uncredited               uint32
}

// buffers outlast a connection, so that a reconnect does not time the load's own page faults.
type buffers struct {
	in               *bufio.Reader
	out              *bufio.Writer
	unsent, received bytes.Buffer
}

func newBuffers() *buffers {
	return &buffers{in: bufio.NewReaderSize(nil, 2*maxFrame), out: bufio.NewWriter(nil)}
}

// openStream buffers what it writes, so errors come from receive.
func openStream(conn net.Conn, method string, reused *buffers) *stream {
	s := &stream{buffers: reused, connWindow: defaultWindow, streamWindow: defaultWindow}
	s.in.Reset(conn)
	s.out.Reset(conn)
	s.unsent.Reset()
	s.received.Reset()
	s.frames = http2.NewFramer(s.out, s.in)
	s.frames.SetReuseFrames()
	s.frames.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	var headers bytes.Buffer
	encoder := hpack.NewEncoder(&headers)
	for _, field := range [][2]string{
		{":method", "POST"}, {":scheme", "http"}, {":path", method}, {":authority", "127.0.0.1"},
		{"content-type", "application/grpc"}, {"te", "trailers"},
	} {
		_ = encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]})
	}
	_, _ = s.out.WriteString(http2.ClientPreface)
	_ = s.frames.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: envoyWindow})
	_ = s.frames.WriteWindowUpdate(0, envoyWindow)
	_ = s.frames.WriteHeaders(http2.HeadersFrameParam{StreamID: streamID, BlockFragment: headers.Bytes(), EndHeaders: true})
	return s
}

// send queues a message, which leaves during receive.
func (s *stream) send(message proto.Message) {
	encoded := binary.BigEndian.AppendUint32(append(s.unsent.AvailableBuffer(), 0), uint32(proto.Size(message)))
	encoded, _ = proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(encoded, message) // its text is valid
	s.unsent.Write(encoded)
}

func (s *stream) flush() error {
	for {
		n := min(s.unsent.Len(), s.connWindow, s.streamWindow, maxFrame)
		if n <= 0 {
			return s.out.Flush()
		}
		_ = s.frames.WriteData(streamID, false, s.unsent.Next(n))
		s.connWindow, s.streamWindow = s.connWindow-n, s.streamWindow-n
	}
}

// receive returns the next message, which is valid until the next call.
func (s *stream) receive() ([]byte, error) {
	for {
		if err := s.flush(); err != nil {
			return nil, err
		}
		if data := s.received.Bytes(); len(data) >= prefixBytes {
			if size := prefixBytes + int(binary.BigEndian.Uint32(data[1:])); len(data) >= size {
				return s.received.Next(size)[prefixBytes:], nil
			}
		}
		frame, err := s.frames.ReadFrame()
		if err == nil {
			err = s.handle(frame)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (s *stream) handle(frame http2.Frame) error {
	switch frame := frame.(type) {
	case *http2.DataFrame:
		s.received.Write(frame.Data())
		if s.uncredited += frame.Length; s.uncredited > envoyWindow/2 {
			_ = s.frames.WriteWindowUpdate(0, s.uncredited)
			_ = s.frames.WriteWindowUpdate(streamID, s.uncredited)
			s.uncredited = 0
		}
	case *http2.WindowUpdateFrame:
		if frame.StreamID == 0 {
			s.connWindow += int(frame.Increment)
		} else {
			s.streamWindow += int(frame.Increment)
		}
	case *http2.SettingsFrame:
		if size, ok := frame.Value(http2.SettingInitialWindowSize); ok {
			s.streamWindow += int(size) - defaultWindow
		}
		if !frame.IsAck() {
			return s.frames.WriteSettingsAck()
		}
	case *http2.PingFrame:
		return s.frames.WritePing(true, frame.Data)
	case *http2.MetaHeadersFrame:
		if frame.StreamEnded() {
			return fmt.Errorf("the server ended the stream: %v", frame.Fields)
		}
	default:
		return fmt.Errorf("the server sent %v", frame)
	}
	return nil
}
