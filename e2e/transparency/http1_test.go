package transparency

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
)

// stream carries one exchange in either version of HTTP. It writes exactly what it is given, and reads leniently.
type stream interface {
	writeHead(m message, last bool) error
	// writeBody leaves the message unfinished unless finish is set.
	writeBody(m message, finish bool) error
	readHead() (head, error)
	readBody(h head) (body []byte, trailers fields, err error)
	abort()
}

type http1 struct {
	net.Conn
	in *bufio.Reader
}

func (c http1) abort() { c.Close() }

func (c http1) writeHead(m message, _ bool) error {
	text := fmt.Sprint(m.Version, " ", m.Status, " ", m.Reason)
	if m.Method != "" {
		text = m.Method + " " + m.Target + " " + m.Version
	}
	text += m.lineEnd + m.format(m.Fields, m.lineEnd)
	for piece := range slices.Chunk([]byte(text), max(m.writeSize, len(text)/8)) {
		if _, err := c.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

func (m message) format(fs fields, lineEnd string) string {
	var text strings.Builder
	for _, f := range fs {
		text.WriteString(f.Name + ":" + m.afterColon + f.Value + lineEnd)
	}
	return text.String() + lineEnd
}

func (c http1) writeBody(m message, finish bool) error {
	chunked := m.Fields.lists("Transfer-Encoding", "chunked")
	var pieces net.Buffers
	for _, chunk := range m.chunks {
		if chunked {
			chunk = fmt.Appendf(nil, "%x%s\r\n%s\r\n", len(chunk), m.chunkExtension, chunk)
		}
		pieces = append(pieces, chunk)
	}
	if chunked && finish {
		pieces = append(pieces, []byte("0\r\n"+m.format(m.trailers, "\r\n")))
	}
	_, err := pieces.WriteTo(c.Conn)
	return err
}

func (c http1) readLine() (string, error) {
	line, err := c.in.ReadString('\n')
	return strings.TrimRight(line, "\r\n"), err
}

func (c http1) readHead() (h head, err error) {
	line, err := c.readLine()
	if err != nil {
		return h, err
	}
	parts := append(strings.SplitN(line, " ", 3), "", "")
	if strings.HasPrefix(line, "HTTP/") {
		h.Version, h.Reason = parts[0], parts[2]
		h.Status, _ = strconv.Atoi(parts[1])
	} else {
		h.Method, h.Target, h.Version = parts[0], parts[1], parts[2]
	}
	h.Fields, err = c.readFields()
	return h, err
}

func (c http1) readFields() (fs fields, err error) {
	for {
		line, err := c.readLine()
		if line == "" || err != nil {
			return fs, err
		}
		if line[0] == ' ' && fs != nil {
			fs[len(fs)-1].Value += " " + strings.TrimSpace(line)
		} else {
			name, value, _ := strings.Cut(line, ":")
			fs.add(name, strings.Trim(value, " \t"))
		}
	}
}

func (c http1) readBody(h head) (body []byte, trailers fields, err error) {
	switch {
	case h.Fields.lists("Transfer-Encoding", "chunked"):
		return c.readChunks()
	case h.Fields.has("Content-Length"):
		size, _ := strconv.ParseInt(h.Fields.values("Content-Length")[0], 10, 32)
		body, err = c.read(size)
	case h.Method == "":
		body, err = io.ReadAll(c.in)
	}
	return body, nil, err
}

func (c http1) read(size int64) ([]byte, error) {
	data := make([]byte, size)
	_, err := io.ReadFull(c.in, data)
	return data, err
}

func (c http1) readChunks() (body []byte, trailers fields, err error) {
	for {
		line, err := c.readLine()
		if err != nil {
			return nil, nil, err
		}
		digits, _, _ := strings.Cut(line, ";")
		size, err := strconv.ParseInt(digits, 16, 32)
		if err != nil {
			return nil, nil, err
		}
		if size == 0 {
			trailers, err = c.readFields()
			return body, trailers, err
		}
		chunk, err := c.read(size + int64(len("\r\n")))
		if err != nil {
			return nil, nil, err
		}
		body = append(body, chunk[:size]...)
	}
}
