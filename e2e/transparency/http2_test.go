package transparency

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const (
	version2  = "HTTP/2"
	frameSize = 16 << 10
)

// http2Conn is either end of a connection. It ignores the peer's windows, which are larger than any test's bodies.
type http2Conn struct {
	// mu guards writes and streams.
	mu      sync.Mutex
	framer  *http2.Framer
	block   bytes.Buffer
	encoder *hpack.Encoder
	streams map[uint32]*http2Stream
	// settled is done once the peer's settings, and so its windows, are in force.
	settled context.Context
	settle  context.CancelFunc
}

type http2Stream struct {
	conn   *http2Conn
	id     uint32
	frames chan frame
	ended  bool
}

// frame is a header block or some data.
type frame struct {
	fields []hpack.HeaderField
	data   []byte
	last   bool
}

func newHTTP2Conn(c http1) (*http2Conn, error) {
	conn := &http2Conn{framer: http2.NewFramer(c.Conn, c.in), streams: map[uint32]*http2Stream{}}
	conn.settled, conn.settle = context.WithCancel(context.Background())
	conn.encoder = hpack.NewEncoder(&conn.block)
	const defaultWindow = 65535
	return conn, errors.Join(
		conn.framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: math.MaxInt32}),
		conn.framer.WriteWindowUpdate(0, math.MaxInt32-defaultWindow),
	)
}

func (c *http2Conn) locked(f func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return f()
}

// open needs the lock, unless nothing else uses the connection yet.
func (c *http2Conn) open(id uint32) *http2Stream {
	const moreFramesThanAnyMessageHas = 4096
	c.streams[id] = &http2Stream{conn: c, id: id, frames: make(chan frame, moreFramesThanAnyMessageHas)}
	return c.streams[id]
}

// run hands frames to their streams until the connection ends. accept, if not nil, serves each new stream.
func (c *http2Conn) run(accept func(stream)) {
	defer c.settle()
	decoder := hpack.NewDecoder(4096, nil)
	var block []byte
	var last bool
	deliver := func(id uint32, f frame) {
		if s := c.streams[id]; s != nil {
			s.frames <- f
		}
	}
	headers := func(id uint32, fragment []byte, complete bool) error {
		if block = append(block, fragment...); !complete {
			return nil
		}
		decoded, err := decoder.DecodeFull(block)
		if block = nil; err == nil {
			if c.streams[id] == nil && accept != nil {
				go accept(c.open(id))
			}
			deliver(id, frame{fields: decoded, last: last})
		}
		return err
	}
	handle := func(f http2.Frame) error {
		switch f := f.(type) {
		case *http2.HeadersFrame:
			last = f.StreamEnded()
			return headers(f.StreamID, f.HeaderBlockFragment(), f.HeadersEnded())
		case *http2.ContinuationFrame:
			return headers(f.StreamID, f.HeaderBlockFragment(), f.HeadersEnded())
		case *http2.DataFrame:
			deliver(f.StreamID, frame{data: slices.Clone(f.Data()), last: f.StreamEnded()})
		case *http2.RSTStreamFrame:
			c.end(f.StreamID)
		case *http2.SettingsFrame:
			if !f.IsAck() {
				defer c.settle()
				return c.framer.WriteSettingsAck()
			}
		}
		return nil
	}
	for {
		f, err := c.framer.ReadFrame()
		if err != nil || c.locked(func() error { return handle(f) }) != nil {
			break
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range c.streams {
		c.end(id)
	}
}

func (c *http2Conn) end(id uint32) {
	if s := c.streams[id]; s != nil {
		close(s.frames)
		delete(c.streams, id)
	}
}

func (s *http2Stream) abort() {
	_ = s.conn.locked(func() error { return s.conn.framer.WriteRSTStream(s.id, http2.ErrCodeInternal) })
}

func (s *http2Stream) writeHead(m message, last bool) error {
	pseudo := fields{{":status", strconv.Itoa(m.Status)}}
	if m.Method != "" {
		pseudo = fields{{":method", m.Method}, {":scheme", "http"}, {":authority", m.Fields.get("Host")}, {":path", m.Target}}
	}
	m.Fields.remove("Host")
	return s.writeFields(append(pseudo, m.Fields...), last)
}

func (s *http2Stream) writeFields(fs fields, last bool) error {
	c := s.conn
	return c.locked(func() (err error) {
		c.block.Reset()
		for _, f := range fs {
			err = errors.Join(err, c.encoder.WriteField(hpack.HeaderField{Name: strings.ToLower(f.Name), Value: f.Value}))
		}
		first := c.block.Next(frameSize)
		err = errors.Join(err, c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: s.id, BlockFragment: first, EndStream: last, EndHeaders: c.block.Len() == 0}))
		for err == nil && c.block.Len() > 0 {
			next := c.block.Next(frameSize)
			err = c.framer.WriteContinuation(s.id, c.block.Len() == 0, next)
		}
		return err
	})
}

func (s *http2Stream) writeBody(m message, finish bool) error {
	data := func(piece []byte, last bool) error {
		return s.conn.locked(func() error { return s.conn.framer.WriteData(s.id, last, piece) })
	}
	for _, chunk := range m.chunks {
		for piece := range slices.Chunk(chunk, frameSize) {
			if err := data(piece, false); err != nil {
				return err
			}
		}
	}
	switch {
	case !finish:
		return nil
	case m.trailers != nil:
		return s.writeFields(m.trailers, true)
	default:
		return data(nil, true)
	}
}

func (s *http2Stream) readHead() (head, error) {
	f, open := <-s.frames
	if !open {
		return head{}, io.ErrUnexpectedEOF
	}
	s.ended = f.last
	h := head{Version: version2}
	for _, field := range f.fields {
		switch field.Name {
		case ":method":
			h.Method = field.Value
		case ":path":
			h.Target = field.Value
		case ":status":
			h.Status, _ = strconv.Atoi(field.Value)
		case ":authority":
			h.Fields.add("host", field.Value)
		default:
			h.Fields.add(field.Name, field.Value)
		}
	}
	return h, nil
}

func (s *http2Stream) readBody(head) (body []byte, trailers fields, err error) {
	for !s.ended {
		f, open := <-s.frames
		if !open {
			return nil, nil, io.ErrUnexpectedEOF
		}
		body, s.ended = append(body, f.data...), f.last
		for _, field := range f.fields {
			trailers.add(field.Name, field.Value)
		}
	}
	return body, trailers, nil
}
