package etcd

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"iter"
	"math"
	"net/url"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/saved"
	"github.com/rollcall-mesh/rollcall/registry"
)

// formatVersion goes up with any change that an older release would misread. Every later release must read
// the sample in e2e/etcd/testdata. The layout is described in docs/etcd.md.
const formatVersion = 1

// layout names the keys below one prefix.
type layout struct {
	root, header string
	// complete exists once a node with a view that it trusts has stored all of it.
	complete string
	// head is put with every change to instances, so one read tells a node whether it has seen them all.
	head             string
	instances, nodes string
	// decisions is overlooked by the first release.
	decisions string
}

func newLayout(prefix string) layout {
	root := fmt.Sprintf("%s/v%d/", strings.TrimRight(prefix, "/"), formatVersion)
	return layout{
		root: root, header: root + "fleet", complete: root + "complete", head: root + "head",
		instances: root + "instances/", nodes: root + "nodes/", decisions: root + "decisions/",
	}
}

func (l layout) instance(key registry.Key) string { return l.instances + pathOf(key) }

func pathOf(key registry.Key) string { return url.PathEscape(key.App) + "/" + url.PathEscape(key.ID) }

func (l layout) parseInstance(name []byte) (registry.Key, bool) {
	path := strings.TrimPrefix(string(name), l.instances)
	app, id, _ := strings.Cut(path, "/")
	app, _ = url.PathUnescape(app)
	id, _ = url.PathUnescape(id)
	key := registry.Key{App: app, ID: id}
	return key, pathOf(key) == path
}

// header is written when a prefix is first used.
type header struct {
	Format int `json:"format"`
	// ID differs after etcd has been wiped or replaced.
	ID string `json:"id"`
}

func checkHeader(key, value []byte) error {
	var c header
	if err := json.Unmarshal(value, &c); err != nil || c.Format < 1 {
		return fmt.Errorf("key %s is not Rollcall's: choose another prefix", key)
	}
	if err := saved.CheckFormat(c.Format, formatVersion); err != nil {
		return fmt.Errorf("key %s was %w: run that release, or choose another prefix", key, err)
	}
	return nil
}

// encodedValue is a stored in format 1, in which nodes of the first release may share the prefix.
type encodedValue struct {
	Record struct {
		registry.Record
		// Expired is written only by the first release, where an expiry also ended the override.
		Expired registry.Version `json:"expired,omitzero"`
	} `json:"record"`
	// Lapsed counts only if it is after the registration.
	Lapsed registry.Version `json:"lapsed,omitzero"`
	// OverrideCancelled stands for an override that the record's cancel has removed. The first release would erase
	// that from the record, and the two would rewrite the key in turn for ever.
	OverrideCancelled bool      `json:"overrideCancelled,omitempty"`
	At                time.Time `json:"at"`
}

func (s stored) encode() string {
	value := encodedValue{At: s.At}
	value.Record.Record = s.Record
	if !s.Record.Override.Version.IsZero() && !s.Record.OverrideWritten() {
		value.Record.Override, value.OverrideCancelled = registry.Override{}, true
	}
	if !s.Lapsed.IsZero() {
		value.Lapsed.Time = max(s.Lapsed.UnixNano(), s.Record.Registration.Version.Time+1)
	}
	return encode(value)
}

// decodeStored takes the key from the path, since JSON spells all invalid UTF-8 alike.
func decodeStored(key registry.Key, text []byte) (stored, error) {
	var value encodedValue
	if err := json.Unmarshal(text, &value); err != nil {
		return stored{}, err
	}
	s := stored{Record: value.Record.Record, At: value.At}
	s.Record.Key = key
	if instance := s.Record.Registration.Instance; instance != nil {
		instance.Key = key
	}
	if value.OverrideCancelled {
		s.Record.Override = registry.Override{Version: s.Record.Cancelled}
	}
	if expired := value.Record.Expired; expired.After(s.Record.Cancelled) && expired.After(s.Record.Override.Version) {
		s.Record.Override = registry.Override{Version: expired}
	}
	for _, lapsed := range []registry.Version{value.Record.Expired, value.Lapsed} {
		if s.Record.Registered() && lapsed.After(s.Record.Registration.Version) {
			s.Lapsed = lapsed.At()
		}
	}
	return s, nil
}

// encode cannot fail for the types of this package.
func encode(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // it would make some values six times as long
	_ = encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n")
}

// Identity is how other nodes know and reach a node.
type Identity struct {
	Name string `json:"name"`
	// URL is the root of its Eureka port.
	URL string `json:"url"`
	// Key is what it asks of other nodes that call it there. It is new at each start.
	Key string `json:"key"`
}

// report is a node's own key, which it overwrites each reportInterval.
type report struct {
	Identity
	// Seen is a revision that the node had seen before it collected Beats, or 0 if it has more to report.
	// It dates the report for every other node, with no need for clocks to agree.
	Seen int64 `json:"seen"`
	// Beats are the heartbeats that it has taken since its last report.
	Beats beats `json:"beats,omitempty"`
	// Left says that it takes no more.
	Left bool `json:"left,omitempty"`
	// Starting says that it has yet to serve, and so has no registry of its own to compare etcd's with.
	Starting bool `json:"starting,omitempty"`
	// Its clock plays no part in expiry.
	registry.ClockReading
}

// digest stands for an instance in a list of heartbeats.
type digest uint64

func digestOf(key registry.Key) digest {
	sum := sha256.Sum256([]byte(pathOf(key)))
	return digest(binary.BigEndian.Uint64(sum[:]))
}

// beats holds, for each heartbeat, its instance's digest and its age in milliseconds.
type beats []byte

const beatSize = 8 + 4

func (b beats) add(key registry.Key, age time.Duration) beats {
	b = binary.BigEndian.AppendUint64(b, uint64(digestOf(key)))
	return binary.BigEndian.AppendUint32(b, uint32(min(age.Milliseconds(), math.MaxUint32)))
}

func (b beats) all() iter.Seq2[digest, time.Duration] {
	return func(yield func(digest, time.Duration) bool) {
		for rest := b; len(rest) >= beatSize; rest = rest[beatSize:] {
			age := time.Duration(binary.BigEndian.Uint32(rest[8:])) * time.Millisecond
			if !yield(digest(binary.BigEndian.Uint64(rest)), age) {
				return
			}
		}
	}
}
