// Package saved keeps what a node must recall at its next start, apart from the registry.
package saved

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/atomicfile"
	"github.com/rollcall-mesh/rollcall/internal/wait"
)

const (
	retryPause = 2 * time.Second
	// flushTimeout is how long a stop waits for each value.
	flushTimeout = 3 * time.Second
)

// Slot holds one value. Read returns fs.ErrNotExist if none has been written.
type Slot interface {
	fmt.Stringer
	Read(context.Context) ([]byte, error)
	Write(context.Context, []byte) error
}

// File is a Slot at a path.
type File string

func (f File) String() string { return string(f) }

// Read implements Slot.
func (f File) Read(context.Context) ([]byte, error) { return os.ReadFile(string(f)) }

// Write replaces the file in one step.
func (f File) Write(_ context.Context, text []byte) error {
	if err := os.MkdirAll(filepath.Dir(string(f)), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(string(f), func(w io.Writer) error {
		_, err := w.Write(text)
		return err
	})
}

// Value writes to a Slot in the background, so that nothing waits for a slot that is failing.
type Value struct {
	Slot
	// BytesPerSecond, if set before Run, spaces the writes of a value that may change all the time.
	BytesPerSecond int

	log     *zap.Logger
	text    atomic.Pointer[func() []byte]
	unsaved chan struct{}
	ran     bool
}

// New returns a Value that writes nothing until Set is called.
func New(slot Slot, log *zap.Logger) *Value {
	return &Value{Slot: slot, log: log.With(zap.Stringer("in", slot)), unsaved: make(chan struct{}, 1)}
}

// Recall gives the saved text to take. If there is one and it cannot be used, the log says so, and calls it what.
func (v *Value) Recall(ctx context.Context, what string, take func([]byte) error) error {
	text, err := v.Read(ctx)
	if err == nil {
		err = take(text)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(ctx.Err(), context.Canceled) {
		v.log.Warn("cannot read "+what, zap.Error(err))
	}
	return err
}

// Set has what text returns written soon, unless that is nil. Any goroutine may call text, and more than once.
func (v *Value) Set(text func() []byte) {
	v.text.Store(&text)
	v.Rewrite()
}

// Rewrite has the value written again, since it has changed or the slot may have lost it.
func (v *Value) Rewrite() { wait.Wake(v.unsaved) }

// Run writes after each change, and tries again until that succeeds or ctx is done.
func (v *Value) Run(ctx context.Context) {
	v.ran = true
	failing := false
	for wait.Until(ctx, v.unsaved) {
		size, err := v.write(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			v.log.Warn("cannot save what the next start needs, and will keep trying", zap.Error(err))
		}
		if failing = err != nil; failing {
			v.Rewrite()
			wait.For(ctx, retryPause)
		}
		if v.BytesPerSecond > 0 && size > 0 {
			wait.For(ctx, time.Duration(1+size/v.BytesPerSecond)*time.Second)
		}
	}
}

// Flush writes a change that Run has left. It must not run beside Run. With no Run it writes nothing, since a start
// that was refused must change nothing.
func (v *Value) Flush() {
	if !v.ran || len(v.unsaved) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if _, err := v.write(ctx); err != nil {
		v.log.Error("stopped without saving what the next start needs", zap.Error(err))
	}
}

func (v *Value) write(ctx context.Context) (size int, err error) {
	if current := v.text.Load(); current != nil {
		if text := (*current)(); text != nil {
			return len(text), v.Write(ctx, text)
		}
	}
	return 0, nil
}
