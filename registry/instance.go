// Package registry holds instances and their leases, and publishes one ordered feed of changes.
package registry

import (
	"strings"
	"time"
	"unique"

	"github.com/rollcall-mesh/rollcall/internal/workload"
)

// Status is an instance's health as Eureka names it. The empty status means "no override".
type Status string

// The statuses that Eureka knows.
const (
	Up           Status = "UP"
	Down         Status = "DOWN"
	Starting     Status = "STARTING"
	OutOfService Status = "OUT_OF_SERVICE"
	Unknown      Status = "UNKNOWN"
)

// ParseStatus reads a status name in any letter case.
func ParseStatus(name string) (Status, bool) {
	switch status := Status(strings.ToUpper(strings.TrimSpace(name))); status {
	case Up, Down, Starting, OutOfService, Unknown:
		return status, true
	default:
		return Unknown, false
	}
}

// Key identifies an instance, and Metadata holds its named values.
type (
	Key      = workload.Key
	Metadata = workload.Labels
)

// MetadataOf packs a map.
func MetadataOf(values map[string]string) Metadata { return workload.LabelsOf(values) }

// PackMetadata copies pairs of a name and a value, and reorders them. The last value of a name counts.
func PackMetadata(pairs [][2][]byte) Metadata { return workload.PackLabels(pairs) }

// NewKey upper-cases the app, as Eureka does. Ids keep their case.
func NewKey(app, id string) Key { return Key{App: strings.ToUpper(app), ID: id} }

// Port is a declared port, which may be switched off.
type Port struct {
	Number  int  `json:"number,omitempty"`
	Enabled bool `json:"enabled,omitempty"`
}

// DataCenter says where an instance runs. Only Amazon has metadata.
type DataCenter struct {
	Name     string   `json:"name"`
	Metadata Metadata `json:"metadata,omitzero"`
}

// Instance is what a client said about itself. It is never modified once registered.
// Its JSON form is stored, so a field's tag may not change.
type Instance struct {
	Key
	HostName   string     `json:"hostName"`
	IPAddr     string     `json:"ipAddr"`
	SID        string     `json:"sid,omitempty"`
	Status     Status     `json:"status"`
	Port       Port       `json:"port"`
	SecurePort Port       `json:"securePort"`
	CountryID  int        `json:"countryId"`
	DataCenter DataCenter `json:"dataCenter"`

	// RenewalInterval and LeaseDuration are zero where the client declared none.
	RenewalInterval time.Duration `json:"renewalInterval,omitempty"`
	LeaseDuration   time.Duration `json:"leaseDuration,omitempty"`

	Metadata             Metadata `json:"metadata,omitzero"`
	AppGroupName         string   `json:"appGroupName,omitempty"`
	ASGName              string   `json:"asgName,omitempty"`
	HomePageURL          string   `json:"homePageUrl,omitempty"`
	StatusPageURL        string   `json:"statusPageUrl,omitempty"`
	HealthCheckURL       string   `json:"healthCheckUrl,omitempty"`
	SecureHealthCheckURL string   `json:"secureHealthCheckUrl,omitempty"`
	VIPAddress           string   `json:"vipAddress,omitempty"`
	SecureVIPAddress     string   `json:"secureVipAddress,omitempty"`

	// LastDirty is the client's own count of its changes, in epoch milliseconds.
	LastDirty int64 `json:"lastDirty"`
	// StatusMasked marks a record from Java Eureka, which overwrites the own status with the override.
	StatusMasked bool `json:"statusMasked,omitempty"`
	// StatusTied marks a registration that replaced one with the same LastDirty and another status.
	StatusTied bool `json:"statusTied,omitempty"`
}

// ShareText lets a new instance's fields share memory with each other, and its names with other instances.
// Names are then also quick to compare.
func (i *Instance) ShareText() {
	for _, name := range [...]*string{&i.App, &i.VIPAddress, &i.SecureVIPAddress} {
		*name = unique.Make(*name).Value()
	}
	if len(i.StatusPageURL) > maxSharedURL {
		return
	}
	for _, part := range [...]*string{&i.HostName, &i.IPAddr, &i.HomePageURL} {
		if at := strings.Index(i.StatusPageURL, *part); at >= 0 {
			*part = i.StatusPageURL[at : at+len(*part)]
		}
	}
}

// maxSharedURL bounds what a copy of an instance's address can keep in memory.
const maxSharedURL = 256
