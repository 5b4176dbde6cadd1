package saved

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// ErrNewerFormat says that this release cannot read what it found, and must leave it as it is.
var ErrNewerFormat = errors.New("written by a newer release of Rollcall")

// CheckFormat refuses a format above the latest that this release knows.
func CheckFormat(found, latest int) error {
	if found > latest {
		return fmt.Errorf("%w (format %d; this release reads up to %d)", ErrNewerFormat, found, latest)
	}
	return nil
}

// Decode reads a JSON object whose "format" is from 1 to latest. It checks that first, since a newer format may give
// any other field another type.
func Decode[T any](text []byte, latest int) (value T, err error) {
	var header struct {
		Format int `json:"format"`
	}
	if err := json.Unmarshal(text, &header); err != nil {
		return value, err
	}
	if header.Format < 1 {
		return value, errors.New("it names no format")
	}
	if err := CheckFormat(header.Format, latest); err != nil {
		return value, err
	}
	err = json.Unmarshal(text, &value)
	return value, err
}

// Inflate reads text that was saved in gzip's format.
func Inflate(packed []byte) ([]byte, error) {
	zip, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(zip)
}
