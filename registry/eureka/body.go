package eureka

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

// bodies hold registrations while they are decoded.
var bodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// ReadBody returns a request's body, inflated if it is gzipped. The limit applies before and after inflation.
func ReadBody(r *http.Request, limit int64) ([]byte, error) {
	var body bytes.Buffer
	err := readBody(&body, r, limit)
	return body.Bytes(), err
}

func readBody(body *bytes.Buffer, r *http.Request, limit int64) error {
	tooLarge := func() error { return fmt.Errorf("the body is %w: the limit is %d bytes", codec.ErrTooLarge, limit) }
	if r.ContentLength > limit {
		return tooLarge()
	}
	reader := http.MaxBytesReader(nil, r.Body, limit)
	switch coding := strings.ToLower(r.Header.Get("Content-Encoding")); coding {
	case "", "identity":
	case "gzip", "x-gzip":
		inflated, err := gzip.NewReader(reader)
		if err != nil {
			return fmt.Errorf("cannot inflate the body: %w", err)
		}
		reader = http.MaxBytesReader(nil, inflated, limit)
	default:
		return fmt.Errorf("%w Content-Encoding %.80q: send gzip or none", codec.ErrUnsupported, coding)
	}
	body.Reset()
	_, err := body.ReadFrom(reader)
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge()
	} else if err != nil {
		return fmt.Errorf("cannot read the body: %w", err)
	}
	return nil
}
