package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	bolt "go.etcd.io/bbolt"

	"github.com/rollcall-mesh/rollcall/internal/seed"
	"github.com/rollcall-mesh/rollcall/registry"
)

var writeSample = flag.Bool("write-sample", false, "add a sample store of the current format to testdata")

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

// filledFile returns a stopped node and the path of its file.
func filledFile(t *testing.T) (*node, string) {
	n := startTrusted(t)
	n.fill(60)
	n.stop()
	return n, filepath.Join(n.dir, FileName)
}

func edit(t *testing.T, path string, change func(*bolt.Tx) error) {
	db, err := bolt.Open(path, 0o600, nil)
	must(t, err)
	must(t, errors.Join(db.Update(change), db.Close()))
}

func TestABadFileIsRefusedAndLeftUntouched(t *testing.T) {
	rewrite := func(change func([]byte) []byte) func(*testing.T, string) {
		return func(t *testing.T, path string) { must(t, os.WriteFile(path, change(read(t, path)), 0o600)) }
	}
	update := func(change func(*bolt.Tx) error) func(*testing.T, string) {
		return func(t *testing.T, path string) { edit(t, path, change) }
	}
	for name, test := range map[string]struct {
		spoil func(*testing.T, string)
		want  error
	}{
		"emptied":         {rewrite(func([]byte) []byte { return nil }), ErrDamaged},
		"text":            {rewrite(func([]byte) []byte { return []byte("hello") }), ErrDamaged},
		"cut short":       {rewrite(func(b []byte) []byte { return b[:5*os.Getpagesize()] }), ErrDamaged},
		"headers zeroed":  {rewrite(func(b []byte) []byte { clear(b[:2*os.Getpagesize()]); return b }), ErrDamaged},
		"body zeroed":     {rewrite(func(b []byte) []byte { clear(b[2*os.Getpagesize():]); return b }), ErrDamaged},
		"a digit changed": {rewrite(func(b []byte) []byte { return bytes.ReplaceAll(b, []byte(":8080"), []byte(":8081")) }), ErrDamaged},
		"a record lost":   {update(func(tx *bolt.Tx) error { return tx.Bucket(recordsBucket).Delete(rowKey(7)) }), ErrDamaged},
		"someone else's":  {update(func(tx *bolt.Tx) error { return tx.DeleteBucket(metaBucket) }), ErrDamaged},
		"a page leads to itself": {func(t *testing.T, path string) {
			var root int
			edit(t, path, func(tx *bolt.Tx) error { root = int(tx.Bucket(recordsBucket).Root()); return nil })
			rewrite(func(b []byte) []byte {
				binary.NativeEndian.PutUint64(b[root*os.Getpagesize()+pageLabelSize+8:], uint64(root))
				return b
			})(t, path)
		}, ErrDamaged},
		"newer": {update(func(tx *bolt.Tx) error {
			return errors.Join(tx.DeleteBucket(recordsBucket), tx.Bucket(metaBucket).Put(formatKey, []byte(strconv.Itoa(formatVersion+1))))
		}), ErrNewerFormat},
		"in use": {func(t *testing.T, path string) { start(t, filepath.Dir(path)) }, ErrInUse},
	} {
		t.Run(name, func(t *testing.T) {
			n, path := filledFile(t)
			test.spoil(t, path)
			before := read(t, path)
			_, err := Open(n.dir, Options{})
			if !errors.Is(err, test.want) || !strings.Contains(err.Error(), n.dir) {
				t.Errorf("got %v, want %v and the path", err, test.want)
			}
			if !bytes.Equal(before, read(t, path)) || !readMarker(n.dir).present {
				t.Error("the directory was changed")
			}
		})
	}
}

func TestAFlippedBitIsRefusedOrHarmless(t *testing.T) {
	n, path := filledFile(t)
	good, random, pageSize := read(t, path), seed.Rand(0), os.Getpagesize()
	used := len(bytes.TrimRight(good, "\x00")) / pageSize
	good = good[:(used+16)*pageSize] // most of the reserve would only slow the test
	refusals := 0
	for range 400 {
		// A page's first bytes hold its structure, which no checksum covers. The header pages have a test of their own.
		page, reach := (2+random.IntN(used-1))*pageSize, 96
		if bytes.Contains(good[page:page+pageSize], recordsBucket) {
			// bbolt copies the root page's small buckets to the heap, where -race ends the process for a bad length.
			reach = 16
		}
		bad, offset := bytes.Clone(good), page+random.IntN(reach)
		bad[offset] ^= 1 << random.IntN(8)
		must(t, os.WriteFile(path, bad, 0o600))
		found, err := readFile(path)
		if err != nil {
			refusals++
			if !errors.Is(err, ErrDamaged) {
				t.Fatalf("offset %d: %v", offset, err)
			}
		} else if len(found.rows) != n.Len() {
			t.Fatalf("offset %d: read %d of %d records without complaint", offset, len(found.rows), n.Len())
		}
	}
	if refusals == 0 {
		t.Error("no flip was noticed")
	}
}

func TestABadByteInEitherHeaderLosesNothing(t *testing.T) {
	n := startTrusted(t)
	n.register(t, "a")
	must(t, n.SetOverride(ctx, key("a"), registry.OutOfService, client))
	pageSize := os.Getpagesize()
	good, path := read(t, filepath.Join(n.dir, FileName))[:16*pageSize], filepath.Join(t.TempDir(), FileName)
	for i := range 2 * len(header{}) {
		bad, offset := bytes.Clone(good), i%2*pageSize+i/2
		bad[offset] ^= 0xff
		must(t, os.WriteFile(path, bad, 0o600))
		found, err := readFile(path)
		if err != nil || !found.headerDamaged || len(found.rows) != 1 || found.rows[0].record.Expand().Override.Status != registry.OutOfService {
			t.Errorf("offset %d: found %+v, %v", offset, found, err)
		}
	}
}

func TestStartsEmptyWhereNothingWasStored(t *testing.T) {
	for name, prepare := range map[string]func(t *testing.T, dir string){
		"the file was moved away": func(t *testing.T, dir string) {
			must(t, os.WriteFile(filepath.Join(dir, markerName), nil, 0o600))
		},
		"killed before the header": func(t *testing.T, dir string) {
			must(t, os.WriteFile(filepath.Join(dir, FileName), nil, 0o600))
		},
		"killed before the first transaction": func(t *testing.T, dir string) {
			db, err := bolt.Open(filepath.Join(dir, FileName), 0o600, nil)
			must(t, err)
			must(t, db.Close())
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			prepare(t, dir)
			n := start(t, dir)
			n.register(t, "a")
			if after := n.crashCopy(t); n.Complete || after.Complete || after.Len() != 1 {
				t.Errorf("first start found %+v, second %+v", n.Restored, after.Restored)
			}
		})
	}
}

// sampleRecords uses every stored field. Every sample must restore to these.
func sampleRecords() []registry.Record {
	version := func(n int64) registry.Version { return registry.Version{Time: 946_684_000e9 + n, Node: "SAMPLE"} }
	registration := func(id string) registry.Registration {
		return registry.Registration{Version: version(1), Instance: instance(id)}
	}
	full := registry.Registration{Version: version(2), Instance: instance("full"), From: "127.0.0.2", UpAt: version(0).Time}
	i := full.Instance
	i.SID, i.AppGroupName, i.ASGName, i.StatusMasked = "na", "SHOP", "orders-v007", true
	i.SecurePort.Enabled, i.SecureHealthCheckURL = true, "https://orders.internal.example/health"
	i.DataCenter = registry.DataCenter{Name: "Amazon", Metadata: registry.MetadataOf(map[string]string{"availability-zone": "eu-west-1a"})}
	return []registry.Record{
		{Key: key("plain"), Registration: registration("plain")},
		{
			Key: key("full"), Registration: full, Cancelled: version(1),
			Override: registry.Override{Version: version(3), Status: registry.OutOfService},
			Edits:    map[string]registry.Edit{"owner": {Version: version(4), Value: "Zoë <ops>"}},
		},
		{Key: key("expired"), Registration: registration("expired")},
		{Key: key("cancelled"), Registration: registration("cancelled"), Cancelled: version(5)},
	}
}

// The samples are written and read under synctest, whose clock always starts in 2000, so their leases never go stale.
func TestEverySampleStoreOpens(t *testing.T) {
	sample := func(format int) string { return filepath.Join("testdata", "format-"+strconv.Itoa(format)) }
	if *writeSample {
		synctest.Test(t, func(t *testing.T) {
			n := startTrusted(t)
			time.Sleep(6 * time.Minute)
			for _, record := range sampleRecords() {
				n.Apply(record, peer)
			}
			n.Lapse(key("expired"), peer)
			n.stop()
			must(t, os.CopyFS(sample(formatVersion), os.DirFS(n.dir))) // which never overwrites
		})
	}
	for format := 1; format <= formatVersion; format++ {
		synctest.Test(t, func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.CopyFS(dir, os.DirFS(sample(format))))
			s, err := Open(dir, Options{})
			must(t, err)
			defer s.Close()
			reg := registry.New(registry.Options{Committer: s})
			var got []registry.Record
			reg.Follow(nil, func(event registry.Event) { got = append(got, event.Record) })
			restored := s.Restore(reg)
			slices.SortFunc(got, func(a, b registry.Record) int { return strings.Compare(b.ID, a.ID) })
			if diff := cmp.Diff(sampleRecords(), got); diff != "" || restored != (Restored{Instances: 2, Complete: true}) {
				t.Errorf("format %d: %+v (-want +got):\n%s", format, restored, diff)
			}
			if want := time.Now().Add(6 * time.Minute); !s.ServedUntil().Equal(want) {
				t.Errorf("format %d: served until %v, want %v", format, s.ServedUntil(), want)
			}
			must(t, reg.RemoveOverride(ctx, key("full"), client))
		})
	}
}

func TestIDsThatJSONCannotTellApartLeaveNoOrphan(t *testing.T) {
	n := startTrusted(t)
	n.register(t, "\xfe", "\xff")
	n.stop()
	start(t, n.dir).stop()
	found, err := readFile(filepath.Join(n.dir, FileName))
	must(t, err)
	if len(found.rows) != 1 {
		t.Errorf("the file holds %d records, want 1", len(found.rows))
	}
}
