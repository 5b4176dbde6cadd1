package codec

import (
	"cmp"
	"errors"

	"github.com/rollcall-mesh/rollcall/registry"
)

// CheckRecord applies a registration's rules to a record that came from a peer or a backup.
func CheckRecord(record registry.Record) error {
	instance := record.Registration.Instance
	switch {
	case record.App == "" || record.ID == "" || instance != nil && instance.Key != record.Key:
		return errors.New("it does not name one instance")
	case instance != nil && !IsStatus(instance.Status) || record.Override.Status != "" && !IsStatus(record.Override.Status):
		return errors.New("it has an unknown status")
	case instance != nil:
		return cmp.Or(CheckKey(record.Key), CheckVIPs(instance), CheckMetadata("metadata", instance.Metadata))
	default:
		return CheckKey(record.Key)
	}
}

// IsStatus reports whether a status is one of Eureka's, spelt as Eureka spells it.
func IsStatus(status registry.Status) bool {
	parsed, known := registry.ParseStatus(string(status))
	return known && parsed == status
}
