package backup

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/atomicfile"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/registry"
)

const (
	// partSize is how much of a backup one request restores, so that the server needs little memory for any backup.
	partSize = 1 << 20
	// patience is how long a server may send nothing.
	patience = 30 * time.Second
)

var errSilent = fmt.Errorf("nothing came for %v", patience)

// File is a backup that has been checked from end to end. It is held compressed in memory, so it can come from a
// pipe, and nothing of a damaged one is passed on.
type File struct {
	Header
	packed []byte
}

// Read takes a whole backup.
func Read(r io.Reader) (*File, error) { return pack(r, func() {}) }

func pack(r io.Reader, progress func()) (*File, error) {
	var packed bytes.Buffer
	zip, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // the level is valid
	header, err := read(io.TeeReader(r, zip), func(item, int) error {
		progress()
		return nil
	})
	if err = cmp.Or(err, zip.Close()); err != nil {
		return nil, err
	}
	return &File{header, packed.Bytes()}, nil
}

// Fetch takes a server's backup, if that arrives whole.
func Fetch(ctx context.Context, server *jsonapi.Client) (*File, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(patience, func() { cancel(errSilent) })
	defer silence.Stop()
	body, err := server.Send(ctx, http.MethodGet, BackupRoute, nil, nil)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	file, err := pack(body, func() { silence.Reset(patience) })
	if err != nil {
		return nil, fmt.Errorf("the backup from %s was not saved: %w", server.URL, err)
	}
	return file, nil
}

func (f *File) text() io.Reader {
	zip, _ := gzip.NewReader(bytes.NewReader(f.packed)) // pack wrote it
	return zip
}

// Write sends the backup on as it came.
func (f *File) Write(w io.Writer) error {
	_, err := io.Copy(w, f.text())
	return err
}

// Save replaces the file at path in one step.
func (f *File) Save(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; give - for standard output", path)
	}
	return atomicfile.Write(path, f.Write)
}

// Restore sends the backup to a server in parts, each a backup of its own. After an error it can be run again.
func (f *File) Restore(ctx context.Context, server *jsonapi.Client) (total Restored, err error) {
	var part []item
	size, decisions := 0, f.decisions
	send := func() error {
		restored, err := restorePart(ctx, server, f.TakenAt, decisions, part)
		total = Restored{
			total.Leases + restored.Leases, total.Waiting + restored.Waiting, total.Unchanged + restored.Unchanged,
			total.Decisions + restored.Decisions,
		}
		part, size, decisions = part[:0], 0, nil
		return err
	}
	if _, err := read(f.text(), func(it item, length int) error {
		if size >= partSize {
			if err := send(); err != nil {
				return err
			}
		}
		part, size = append(part, it), size+length
		return nil
	}); err != nil {
		return total, err
	}
	err = send()
	return total, err
}

func restorePart(ctx context.Context, server *jsonapi.Client, takenAt time.Time, decisions []registry.Decision, part []item) (restored Restored, err error) {
	var text bytes.Buffer
	if err := write(&text, takenAt, decisions, len(part), func(i int) item { return part[i] }); err != nil {
		return restored, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errSilent)
	defer cancel()
	body, err := server.Send(ctx, http.MethodPost, RestoreRoute, nil, &text)
	if err != nil {
		return restored, err
	}
	defer body.Close()
	err = json.NewDecoder(io.LimitReader(body, 4<<10)).Decode(&restored)
	return restored, err
}
