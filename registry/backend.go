package registry

import (
	"context"
	"net/url"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
)

// Backend keeps a registry somewhere else, and brings changes back: a data directory, etcd, peers or a mirrored
// server. A node calls Configure, Attach, Run and Close once each, in that order.
type Backend interface {
	// Configure sets the options that the backend needs of the registry.
	Configure(*Options)
	// ServedUntil is the time from which changes belong in deltas. It is zero if all of them do.
	ServedUntil() time.Time
	// Attach starts to fill a new registry and to follow it, and adds the backend to the gate as a source.
	Attach(*Registry, *readiness.Gate) Load
	// Run works until ctx is done, then sends what is left. It outlasts outages, so an error stops the node.
	Run(ctx context.Context) error
	// CatchUp waits a little for the writes that other nodes have acknowledged. missing says that the caller wants
	// to change an instance which the registry lacks. An error means that the caller should try another node.
	CatchUp(ctx context.Context, missing bool) error
	// Status waits on neither the network nor the disk.
	Status() BackendStatus
	// Close fails if acknowledged writes could not be kept.
	Close() error
}

// Load describes how a backend first fills a registry with stored records.
type Load struct {
	// Done is closed once they are in the registry. It is nil if Attach has put them there.
	Done <-chan struct{}
	// Downtime, if not zero, is how long ago they were stored.
	Downtime time.Duration
}

// BackendStatus is a backend at one moment.
type BackendStatus struct {
	// Mode names the backend for operators. Nothing should branch on it.
	Mode string
	// Problem says why the registry may be out of date.
	Problem string
	// SyncedAt is when the registry was last known to match etcd or the mirrored server.
	SyncedAt time.Time
	// Members leaves out this node.
	Members []Member
	// Store is nil without a data directory.
	Store *StoreHealth
}

// Member is another node, or a server that a mirror follows.
type Member struct {
	// Name is empty unless the backend knows it.
	Name string
	// URL is the root of its Eureka port, with no credentials.
	URL string
	// Foreign marks a server that shares no proxies with this cluster: a Java peer, or whatever is mirrored.
	Foreign bool
	// Problem is empty while exchanges with it succeed.
	Problem     string
	LastContact time.Time
	// User is what the operator configured with the URL, and Key what the member published beside it.
	User *url.Userinfo
	Key  string
}

// StoreHealth is a data directory at one moment.
type StoreHealth struct {
	// Err is why the last write failed or is overdue, or nil. Writes have been failing since FailingSince.
	Err          error
	FailingSince time.Time
	// Records counts live instances and tombstones. Pending of them wait for the next write.
	Records, Pending int
	// Bytes is the size of the file.
	Bytes int64
	// Writes and Failures count groups of changes. WriteTime is the total time that they took.
	Writes, Failures uint64
	WriteTime        time.Duration
}
