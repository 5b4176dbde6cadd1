package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/rollcall-mesh/rollcall/internal/atomicfile"
	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/internal/saved"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
)

const (
	// DecisionsFileName is a file of its own, so that a mirror can have one and an earlier release overlooks it.
	DecisionsFileName = "decisions.json"
	decisionsFormat   = 1
	// decisionsPatience is how long a caller waits for the disk.
	decisionsPatience = 5 * time.Second
)

type encodedDecisions struct {
	Format    int                 `json:"format"`
	Decisions []registry.Decision `json:"decisions"`
}

// DecisionFile keeps a registry's decisions in a data directory.
type DecisionFile struct {
	path      string
	log       *zap.Logger
	found     []registry.Decision
	decisions *registry.Decisions

	mu sync.Mutex
	// stored is the Sum of what the file holds, and fault is why the last write failed.
	stored  uint64
	fault   error
	written wait.Broadcast
}

// ReadDecisions reads the file in dir, if there is one, and changes nothing.
func ReadDecisions(dir string, log *zap.Logger) (*DecisionFile, error) {
	f := &DecisionFile{path: filepath.Join(dir, DecisionsFileName), log: cmp.Or(log, zap.NewNop())}
	text, err := os.ReadFile(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return f, nil
	} else if err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	encoded, err := saved.Decode[encodedDecisions](text, decisionsFormat)
	if errors.Is(err, ErrNewerFormat) {
		return nil, explain(f.path, err)
	} else if err != nil { // it might quote a secret
		return nil, fmt.Errorf("%s is %w. It has not been changed. Move it away to start without it, and get it back from a peer or with `rollcall restore`", f.path, ErrDamaged)
	}
	f.found = encoded.Decisions
	return f, nil
}

// Beside returns a backend that is own, and also keeps decisions in the file.
func (f *DecisionFile) Beside(own registry.Backend) registry.Backend { return decisionBackend{own, f} }

type decisionBackend struct {
	registry.Backend
	file *DecisionFile
}

func (b decisionBackend) Configure(options *registry.Options) {
	b.Backend.Configure(options)
	options.CommitDecisions = b.file.commit
}

func (b decisionBackend) Attach(reg *registry.Registry, gate *readiness.Gate) registry.Load {
	f := b.file
	f.decisions = reg.Decisions()
	if _, err := f.decisions.Adopt(f.found...); err != nil {
		f.log.Warn("dropping a stored decision", zap.Error(err))
	}
	f.found, f.stored = nil, f.decisions.Sum()
	return b.Backend.Attach(reg, gate)
}

func (b decisionBackend) Run(ctx context.Context) error {
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return b.Backend.Run(ctx) })
	b.file.run(ctx)
	return both.Wait()
}

// run is the only writer. It writes after each change, tries again after a fault, and writes once more at the end.
func (f *DecisionFile) run(ctx context.Context) {
	for {
		changed := f.decisions.Changed()
		var retry <-chan time.Time
		if !f.write() {
			retry = time.After(chorePeriod)
		}
		select {
		case <-changed:
		case <-retry:
		case <-ctx.Done():
			f.write()
			return
		}
	}
}

// write reports whether the file is up to date.
func (f *DecisionFile) write() bool {
	sum := f.decisions.Sum() // read first, so that it never claims more than the list holds
	var err error
	if sum != f.stored {
		err = errors.Join(os.MkdirAll(filepath.Dir(f.path), 0o700), atomicfile.Write(f.path, func(w io.Writer) error {
			return json.NewEncoder(w).Encode(encodedDecisions{decisionsFormat, f.decisions.List("")})
		}))
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil {
		f.stored = sum
	} else if f.fault == nil {
		f.log.Error("cannot store decisions, and will keep trying", zap.String("file", f.path), zap.Error(err))
	}
	f.fault = err
	f.written.Send()
	return err == nil
}

func (f *DecisionFile) commit(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, decisionsPatience, errors.New("the disk does not answer"))
	defer cancel()
	for tried := false; ; tried = true {
		f.mu.Lock()
		stored, fault, written := f.stored, f.fault, f.written.Next()
		f.mu.Unlock()
		switch {
		case stored == f.decisions.Sum():
			return nil
		case tried && fault != nil:
			return fault
		case !wait.Until(ctx, written):
			return context.Cause(ctx)
		}
	}
}
