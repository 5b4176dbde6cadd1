package store

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"time"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/rollcall-mesh/rollcall/registry"
)

// formatVersion goes up with any change that an older release would misread. Every later release must open
// the samples in testdata. The layout is described in docs/reliability.md.
const formatVersion = 1

var (
	metaBucket    = []byte("meta")
	formatKey     = []byte("format")
	stateKey      = []byte("state")
	recordsBucket = []byte("records")
)

// state is written with every transaction.
type state struct {
	// Alive is when the node was last known to be running.
	Alive time.Time `json:"alive"`
	// ServedUntil becomes Restored.ServedUntil.
	ServedUntil time.Time `json:"servedUntil,omitzero"`
}

// encodedRow is a record, and this node's own note that the instance has no lease. The note is never replicated.
type encodedRow struct {
	registry.Record
	// Expired, if it is after the registration, says that the lease has lapsed.
	Expired registry.Version `json:"expired,omitzero"`
	// HeardAt is row.heardAt. The first release did not write it.
	HeardAt int64 `json:"heardAt,omitempty"`
	// Silent is row.silent. The first release did not write it.
	Silent bool `json:"silent,omitempty"`
}

func (r *row) encoded() encodedRow {
	encoded := encodedRow{Record: r.record.Expand(), HeardAt: r.heardAt, Silent: r.silent}
	if r.heardAt != 0 && encoded.Registered() {
		encoded.Expired.Time = max(r.heardAt, encoded.Latest().Time+1)
	}
	return encoded
}

// decode borrows encoded, which would otherwise be most of a start's garbage.
func (r *row) decode(payload []byte, encoded *encodedRow) error {
	*encoded = encodedRow{}
	err := jsonv2.Unmarshal(payload, encoded, asWritten)
	if instance := encoded.Registration.Instance; instance != nil && instance.Key == encoded.Key {
		instance.ShareText()
		encoded.Key = instance.Key
	}
	r.record, r.silent = encoded.Compact(), encoded.Silent
	switch {
	case encoded.HeardAt != 0:
		r.heardAt = encoded.HeardAt
	case !encoded.Registered():
		r.heardAt = max(encoded.Latest().Time, encoded.Expired.Time, 1)
	case encoded.Expired.After(r.record.Registration.Version):
		r.heardAt = encoded.Expired.Time - int64(registry.TimingOf(r.record.Registration.Instance).Duration)
	}
	return err
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum makes up for bbolt, which checks only its own two header pages.
func checksum(key, payload []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, payload)
}

func rowKey(id uint64) []byte { return binary.BigEndian.AppendUint64(nil, id) }

// sealer encodes values as JSON followed by a checksum. They share its buffer, and last until it is reset.
type sealer struct{ bytes.Buffer }

func (s *sealer) seal(key []byte, value any) ([]byte, error) {
	start := s.Len()
	if err := json.NewEncoder(s).Encode(value); err != nil {
		return nil, err
	}
	s.Truncate(s.Len() - len("\n"))
	s.Write(binary.BigEndian.AppendUint32(s.AvailableBuffer(), checksum(key, s.Bytes()[start:])))
	return s.Bytes()[start:], nil
}

// reset keeps the room that a usual write needs.
func (s *sealer) reset() {
	if s.Reset(); s.Cap() > 1<<20 {
		*s = sealer{}
	}
}

// unseal returns the JSON of a sealed value.
func unseal(key, sealed []byte) ([]byte, error) {
	end := len(sealed) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(sealed[end:]) != checksum(key, sealed[:end]) {
		return nil, errors.New("a value does not match its checksum")
	}
	return sealed[:end], nil
}
