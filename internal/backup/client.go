package backup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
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

// Save replaces the file at path with a server's backup, if that arrives whole.
func Save(ctx context.Context, server *jsonapi.Client, path string) (header Header, err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return header, fmt.Errorf("%s is not a regular file", path)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(patience, func() { cancel(errSilent) })
	defer silence.Stop()
	body, err := server.Send(ctx, http.MethodGet, BackupRoute, nil, nil)
	if err != nil {
		return header, err
	}
	defer body.Close()
	err = atomicfile.Write(path, func(file io.Writer) (err error) {
		header, err = read(io.TeeReader(body, file), func(item, int) error {
			silence.Reset(patience)
			return nil
		})
		return err
	})
	if err != nil {
		return header, fmt.Errorf("the backup from %s was not saved: %w", server.URL, err)
	}
	return header, nil
}

// File is a backup that has been checked from end to end.
type File struct {
	Header
	file *os.File
}

// Open checks the backup at path. Close the file afterwards.
func Open(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &File{file: file}
	if f.Header, err = f.read(func(item, int) error { return nil }); err != nil {
		return nil, errors.Join(fmt.Errorf("%s cannot be restored: %w", path, err), file.Close())
	}
	return f, nil
}

// Close releases the file.
func (f *File) Close() error { return f.file.Close() }

func (f *File) read(visit func(item, int) error) (Header, error) {
	if _, err := f.file.Seek(0, io.SeekStart); err != nil {
		return Header{}, errors.New("it is not a regular file")
	}
	return read(f.file, visit)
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
	if _, err := f.read(func(it item, length int) error {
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
