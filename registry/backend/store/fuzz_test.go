package store

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

// Rows are written by one JSON package and read by another.
func FuzzARowReadsBack(f *testing.F) {
	f.Add([]byte(`{"app":"CART","id":"a","registration":{"version":{"time":1,"node":"A"},"instance":{"metadata":{"a":"<b>"}}},` +
		`"expired":{"time":3},"edits":{"a":{"version":{"time":2},"value":"c"}},"silent":true}`))
	f.Add([]byte(`{"app":"CART","id":"a","cancelled":{"time":5,"node":"B"},"heardAt":4}`))
	f.Fuzz(func(t *testing.T, payload []byte) {
		var first, again row
		if first.decode(payload, new(encodedRow)) != nil {
			return
		}
		sealed, err := new(sealer).seal(rowKey(1), first.encoded())
		must(t, err)
		written, err := unseal(rowKey(1), sealed)
		must(t, errors.Join(err, again.decode(written, new(encodedRow))))
		want := first.record.Expand()
		if len(want.Edits) == 0 {
			want.Edits = nil
		}
		if !reflect.DeepEqual(want, again.record.Expand()) || first.heardAt != again.heardAt || first.silent != again.silent {
			t.Fatalf("%+v reads back from %s as %+v", &first, written, &again)
		}
	})
}

func FuzzADamagedFileIsRefusedOrReadsAsBefore(f *testing.F) {
	path := filepath.Join("testdata", "format-1", FileName)
	whole, err := os.ReadFile(path)
	if err != nil {
		f.Fatal(err)
	}
	for page := range uint32(8) {
		f.Add(page*4096+pageCountAt, []byte{0xff, 1})
	}
	f.Fuzz(func(t *testing.T, at uint32, damage []byte) {
		path := filepath.Join(t.TempDir(), FileName)
		must(t, os.WriteFile(path, whole, 0o600))
		want, err := readFile(path)
		must(t, err)
		damaged := append([]byte(nil), whole...)
		copy(damaged[int(at)%len(whole):], damage)
		must(t, os.WriteFile(path, damaged, 0o600))
		if got, err := readFile(path); err == nil && !reflect.DeepEqual(got.rows, want.rows) {
			t.Fatalf("it reads as %d other rows", len(got.rows))
		} else if err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNewerFormat) {
			t.Fatal(err)
		}
	})
}
