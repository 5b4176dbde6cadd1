package backup

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/registry"
)

var sampleTime = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func sampleItems() []item {
	version := func(n int64) registry.Version {
		return registry.Version{Time: sampleTime.UnixNano() + n, Node: "SAMPLE"}
	}
	key := registry.NewKey("orders", "a")
	return []item{{
		HeardAt: sampleTime,
		Record: registry.Record{
			Key: key,
			Registration: registry.Registration{Version: version(1), From: "127.0.0.1", Instance: &registry.Instance{
				Key: key, IPAddr: "127.0.0.1", Status: registry.Up, Port: registry.Port{Number: 8080, Enabled: true}, VIPAddress: "orders",
				LeaseDuration: 90 * time.Second, Metadata: registry.MetadataOf(map[string]string{"zone": "a"}),
			}},
			Override: registry.Override{Version: version(2), Status: registry.OutOfService, By: registry.Origin{Source: registry.FromOperator, Actor: "ops"}},
			Edits:    map[string]registry.Edit{"owner": {Version: version(3), Value: "Zoë <ops>"}},
		},
	}, {
		HeardAt: sampleTime, Lapsed: true, Record: registry.Record{Key: registry.NewKey("orders", "b"), Cancelled: version(4)},
	}}
}

func sample(t *testing.T) []byte {
	text, err := os.ReadFile("testdata/format-1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func readAll(r io.Reader) (items []item, err error) {
	_, err = read(r, func(it item, _ int) error {
		items = append(items, it)
		return nil
	})
	return items, err
}

func TestTheSampleOfFormat1ReadsWhole(t *testing.T) {
	got, err := readAll(bytes.NewReader(sample(t)))
	if diff := cmp.Diff(sampleItems(), got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestAnyCutOrChangedByteIsRefused(t *testing.T) {
	good := bytes.TrimSpace(sample(t))
	for i := range good {
		changed := bytes.Clone(good)
		changed[i] ^= 1
		for _, bad := range [][]byte{good[:i], changed} {
			if _, err := readAll(bytes.NewReader(bad)); err == nil {
				t.Fatalf("read without complaint:\n%s", bad)
			}
		}
	}
}

func TestAnInstancePastTheLimitsSpoilsNoBackupAndKeepsItsDrain(t *testing.T) {
	large := sampleItems()[0]
	large.HeardAt, large.Record.Registration.Instance.VIPAddress = time.Now(), strings.Repeat("a,", 1000)
	var text bytes.Buffer
	written := write(&text, sampleTime, nil, 1, func(int) item { return large })
	items, unread := readAll(&text)
	s := Server{Registry: registry.New(registry.Options{}), Log: zap.NewNop()}
	restored, err := s.restore(t.Context(), items, registry.Origin{Source: registry.FromBackup})
	if err = errors.Join(written, unread, err); err != nil || restored != (Restored{Waiting: 1}) || s.Registry.Len() != 0 {
		t.Errorf("restored %+v: %v", restored, err)
	}
}

type endless struct{ read int }

func (e *endless) Read(data []byte) (int, error) {
	e.read += len(data)
	return len(data), nil
}

func TestALineWithNoEndIsRefusedAtTheLimit(t *testing.T) {
	header, _, _ := strings.Cut(string(sample(t)), "\n")
	for start, want := range map[string]string{"": "not a Rollcall backup", header + "\n": "line 2 is over 8 MiB"} {
		rest := &endless{}
		if _, err := readAll(io.MultiReader(strings.NewReader(start), rest)); err == nil || !strings.Contains(err.Error(), want) || rest.read > maxLine {
			t.Errorf("after %d bytes: %v, want %q", rest.read, err, want)
		}
	}
}

func TestABackupThatArrivesCutShortReplacesNothing(t *testing.T) {
	good, path := sample(t), filepath.Join(t.TempDir(), "backup")
	for _, sent := range [][]byte{good, good[:len(good)/2]} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(sent) }))
		file, err := Fetch(t.Context(), &jsonapi.Client{URL: server.URL})
		if err == nil {
			err = file.Save(path)
		}
		server.Close()
		if saved, _ := os.ReadFile(path); (err == nil) != (len(sent) == len(good)) || !bytes.Equal(saved, good) {
			t.Errorf("of %d bytes sent, the file has %d: %v", len(sent), len(saved), err)
		}
	}
}

func TestAnOldBackupDrainsAnInstanceThatRegistersAfterTheRestore(t *testing.T) {
	for lapsed, want := range map[bool]registry.Status{false: registry.OutOfService, true: registry.Up} {
		old := sampleItems()[0]
		old.HeardAt, old.Lapsed = time.Now().Add(-7*registry.OverrideLife), lapsed
		s := Server{Registry: registry.New(registry.Options{}), Log: zap.NewNop()}
		if _, err := s.restore(t.Context(), []item{old}, registry.Origin{Source: registry.FromBackup}); err != nil || s.Registry.Len() != 0 {
			t.Fatalf("%d instances are listed: %v", s.Registry.Len(), err)
		}
		if err := s.Registry.Register(t.Context(), old.Record.Registration.Instance, "", registry.Origin{}); err != nil {
			t.Fatal(err)
		}
		if got := s.Registry.Get(old.Record.Key).Status; got != want {
			t.Errorf("an instance that had lapsed (%v) before the backup is %s, want %s", lapsed, got, want)
		}
	}
}
