package codec

import (
	"errors"
	"fmt"
)

// Limits on one instance. A Spring Boot registration is about 1 KiB, 3 levels deep, with a handful of metadata keys.
const (
	MaxBody          = 1 << 20
	MaxDepth         = 32
	MaxMetadataKeys  = 1000
	MaxMetadataBytes = 256 << 10
	MaxNameBytes     = 1 << 10 // an app, an id or a metadata key
	MaxFieldBytes    = 8 << 10
)

// Errors that call for a status other than 400.
var (
	ErrTooLarge    = errors.New("too large")
	ErrUnsupported = errors.New("unsupported")
)

var errTooDeep = fmt.Errorf("the body is nested more than %d levels deep", MaxDepth)

// CheckMetadata enforces the limits on a metadata map, which errors call by the given name.
func CheckMetadata(name string, metadata map[string]string) error {
	if len(metadata) > MaxMetadataKeys {
		return fmt.Errorf("%s is %w: %d keys, and the limit is %d", name, ErrTooLarge, len(metadata), MaxMetadataKeys)
	}
	size := 0
	for key, value := range metadata {
		if len(key) > MaxNameBytes {
			return tooLong("a key of "+name, len(key), MaxNameBytes)
		}
		size += len(key) + len(value)
	}
	if size > MaxMetadataBytes {
		return tooLong(name, size, MaxMetadataBytes)
	}
	return nil
}

func checkLength(name, value string, limit int) error {
	if len(value) > limit {
		return tooLong(name, len(value), limit)
	}
	return nil
}

func tooLong(name string, size, limit int) error {
	return fmt.Errorf("%s is %w: %d bytes, and the limit is %d", name, ErrTooLarge, size, limit)
}
