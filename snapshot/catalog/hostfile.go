package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/atomicfile"
	"github.com/rollcall-mesh/rollcall/internal/wait"
)

// hostFile keeps each name's last good addresses. Without it, a node that restarts while DNS is down would
// replace its proxies' good endpoints with none. It is only a cache, so one that cannot be read is replaced.
const hostFile = "hosts.json"

const (
	// savePause is the least time between two writes of the host file.
	savePause = time.Second
	// rememberFor is how long after a start an address from the file waits for its instance to register again.
	rememberFor = 15 * time.Minute
)

type answers map[string][]netip.Addr

func (r *resolver) load(path string) {
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &r.remembered)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.remembered = nil
		r.log.Warn("cannot read the remembered addresses of host names", zap.String("file", path), zap.Error(err))
	}
}

// keepSaved writes the file after each change, and once more when ctx is done.
func (r *resolver) keepSaved(ctx context.Context, path string) {
	forget := time.AfterFunc(rememberFor, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.remembered = nil
	})
	defer forget.Stop()
	for wait.Until(ctx, r.unsaved) {
		r.save(path)
		wait.For(ctx, savePause)
	}
	if len(r.unsaved) > 0 {
		r.save(path)
	}
}

func (r *resolver) save(path string) {
	known := answers{}
	r.mu.Lock()
	maps.Copy(known, r.remembered)
	for name, h := range r.hosts {
		if len(h.ips) > 0 {
			known[name] = h.ips
		}
	}
	r.mu.Unlock()
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		err = atomicfile.Write(path, func(w io.Writer) error { return json.NewEncoder(w).Encode(known) })
	}
	if err != nil {
		r.log.Warn("cannot store the addresses of host names", zap.String("file", path), zap.Error(err))
	}
}
