package codec

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/rollcall-mesh/rollcall/registry"
)

// Limits on one instance. A Spring Boot registration is about 1 KiB, 3 levels deep, with a handful of metadata keys.
const (
	MaxBody          = 1 << 20
	MaxDepth         = 32
	MaxValues        = 10_000
	MaxVIPs          = 100 // in each of the two lists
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

// checkSize is called for each value of a document, since even an empty one takes room in the tree.
func (p *parser) checkSize(depth int) error {
	switch {
	case depth > MaxDepth:
		return errTooDeep
	case len(p.nodes) > MaxValues:
		return fmt.Errorf("the instance is %w: the limit is %d values", ErrTooLarge, MaxValues)
	default:
		return nil
	}
}

// CheckKey bounds what is remembered of an instance even after it has cancelled.
func CheckKey(key registry.Key) error {
	return cmp.Or(checkLength("app", key.App, MaxNameBytes), checkLength("instanceId", key.ID, MaxNameBytes))
}

// CheckVIPs bounds the services of one instance. Each is a cluster in every proxy.
func CheckVIPs(instance *registry.Instance) error {
	if count := 1 + max(strings.Count(instance.VIPAddress, ","), strings.Count(instance.SecureVIPAddress, ",")); count > MaxVIPs {
		return fmt.Errorf("the list of VIPs is %w: %d names, and the limit is %d", ErrTooLarge, count, MaxVIPs)
	}
	return nil
}

// CheckMetadata enforces the limits on metadata, which errors call by the given name.
func CheckMetadata(name string, metadata registry.Metadata) error {
	if metadata.Len() > MaxMetadataKeys {
		return tooManyKeys(name, metadata.Len())
	}
	for key := range metadata.All {
		if len(key) > MaxNameBytes {
			return tooLong("a key of "+name, len(key), MaxNameBytes)
		}
	}
	if metadata.Size() > MaxMetadataBytes {
		return tooLong(name, metadata.Size(), MaxMetadataBytes)
	}
	return nil
}

func tooManyKeys(name string, keys int) error {
	return fmt.Errorf("%s is %w: %d keys, and the limit is %d", name, ErrTooLarge, keys, MaxMetadataKeys)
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
