// Package codec reads and writes Eureka's JSON and XML. It accepts every form that clients are known to send,
// and writes the one shape that all of them can read.
package codec

import (
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

// Format is a wire encoding.
type Format uint8

// The formats that Eureka speaks.
const (
	JSON Format = iota
	XML
)

// ContentType is the format's media type.
func (f Format) ContentType() string {
	if f == XML {
		return "application/xml"
	}
	return "application/json"
}

// Style is a format and how much of each instance to write in it.
type Style struct {
	Format Format
	// Compact keeps only what a load balancer needs.
	Compact bool
}

// Action tells a client how to apply an instance in a delta.
type Action string

// The actions that clients know.
const (
	Added    Action = "ADDED"
	Modified Action = "MODIFIED"
	Deleted  Action = "DELETED"
)

// Item is an instance to be written.
type Item struct {
	*registry.Entry
	// Action is Added if empty.
	Action Action
	// ChangedAt is when the action was taken. That of a Deleted instance is written as the end of its lease.
	ChangedAt time.Time
}

// Header is what a list says about itself.
type Header struct {
	Version int64
	// Hash counts instances by status: see lists.Hash.
	Hash string
}

// Decoded is an instance that was read.
type Decoded struct {
	Instance *registry.Instance
	// Override is empty if there is none.
	Override registry.Status
	// Action and the times are set by servers only. Java's RenewedAt is one lease duration ahead after a heartbeat.
	Action                  Action
	RegisteredAt, RenewedAt time.Time
}

const (
	amazon       = "Amazon"
	amazonID     = "instance-id"
	amazonClass  = "com.netflix.appinfo.AmazonInfo"
	defaultClass = "com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo"
	emptyClass   = "java.util.Collections$EmptyMap"
	// classKey is Java's type marker, which readers must not take for metadata.
	classKey = "@class"
)
