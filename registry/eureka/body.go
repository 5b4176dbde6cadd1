package eureka

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/rollcall-mesh/rollcall/internal/quota"
	"github.com/rollcall-mesh/rollcall/internal/refusal"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

// What a body takes in memory, which is claimed from its caller's quota as it arrives.
const (
	// bodyGrowth allows for spare room in the buffer, and for what is decoded from it.
	bodyGrowth    = 3
	inflaterBytes = 48 << 10
	// itemBytes is for an item of a JSON array, however short, and memberBytes for a name or value in an object.
	itemBytes   = 512
	memberBytes = 32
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
	reader, claim := http.MaxBytesReader(nil, r.Body, limit), quota.From(r.Context())
	switch coding := strings.ToLower(r.Header.Get("Content-Encoding")); coding {
	case "", "identity":
	case "gzip", "x-gzip":
		if err := claim.Grow(inflaterBytes); err != nil {
			return refusal.Busy(err)
		}
		inflated, err := gzip.NewReader(reader)
		if err != nil {
			return fmt.Errorf("cannot inflate the body: %w", err)
		}
		reader = http.MaxBytesReader(nil, inflated, limit)
	default:
		return fmt.Errorf("%w Content-Encoding %.80q: send gzip or none", codec.ErrUnsupported, coding)
	}
	body.Reset()
	_, err := body.ReadFrom(claimingReader{reader, claim})
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge()
	} else if err != nil {
		return fmt.Errorf("cannot read the body: %w", err)
	}
	return nil
}

type claimingReader struct {
	io.Reader
	claim *quota.Claim
}

func (c claimingReader) Read(data []byte) (int, error) {
	n, err := c.Reader.Read(data)
	if err := c.claim.Grow(n * bodyGrowth); err != nil {
		return 0, refusal.Busy(err)
	}
	return n, err
}

// ReadJSON decodes a request's body.
func ReadJSON(r *http.Request, maxBytes int64, maxItems int, into any) error {
	body, err := ReadBody(r, maxBytes)
	if err != nil {
		return err
	}
	items, members, err := codec.CountItems(body, maxItems)
	if err != nil {
		return fmt.Errorf("the body is %w", err)
	}
	if err := quota.From(r.Context()).Grow(items*itemBytes + members*memberBytes); err != nil {
		return refusal.Busy(err)
	}
	if err := json.Unmarshal(body, into); err != nil {
		return fmt.Errorf("cannot read the body: %w", err)
	}
	return nil
}
