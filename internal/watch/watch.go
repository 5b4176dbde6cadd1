// Package watch notices when files have been saved.
package watch

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
	"go.uber.org/zap"
)

const (
	// settle is how long files must stay unchanged before they are read, so that a save in several steps is seen whole.
	settle = 100 * time.Millisecond
	// backstop covers file systems that send no events, such as NFS.
	backstop = 5 * time.Second
)

// Paths blocks until ctx is done. It calls reload once when it has started watching, and again whenever one of
// the files has changed, come or gone. A directory among them has list asked again when its entries change. It watches
// the directories around the files and follows links, so editors' renames and Kubernetes' symlink swaps count as changes.
func Paths(ctx context.Context, log *zap.Logger, list func() []string, reload func()) {
	var events <-chan fsnotify.Event
	var overflows <-chan error
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		log.Warn("cannot watch files, so changes are found by polling", zap.Duration("every", backstop), zap.Error(err))
	} else {
		defer watcher.Close()
		events, overflows = watcher.Events, watcher.Errors
	}

	timer := time.NewTimer(0)
	defer timer.Stop()
	var loaded, seen state
	for settling := true; ; {
		select {
		case <-ctx.Done():
			return
		case <-events:
		case err := <-overflows:
			log.Debug("file events were lost", zap.Error(err))
		case <-timer.C:
			files := list()
			if watcher != nil {
				watchAround(watcher, files)
			}
			current := stat(files)
			settling, seen = !current.equal(seen), current
			if settling {
				timer.Reset(settle)
				continue
			}
			if !current.equal(loaded) {
				loaded = current
				reload()
			}
			timer.Reset(backstop)
			continue
		}
		// Events only prompt a look, so a busy neighbour such as a log file delays nothing.
		if !settling {
			settling = true
			timer.Reset(settle / 10)
		}
	}
}

// watchAround is repeated on every look, because a directory that is replaced loses its watch.
// What cannot be watched is left to the backstop.
func watchAround(watcher *fsnotify.Watcher, files []string) {
	dirs := map[string]bool{}
	for _, file := range files {
		dirs[filepath.Dir(file)] = true
		if target, err := filepath.EvalSymlinks(file); err == nil {
			dirs[filepath.Dir(target)] = true
			if info, err := os.Stat(target); err == nil && info.IsDir() {
				dirs[target] = true
			}
		}
	}
	for dir := range dirs {
		_ = watcher.Add(dir)
	}
}

// state has a nil FileInfo for each missing file.
type state map[string]fs.FileInfo

func stat(files []string) state {
	s := state{}
	for _, file := range files {
		s[file], _ = os.Stat(file)
	}
	return s
}

func (s state) equal(other state) bool {
	return maps.EqualFunc(s, other, func(a, b fs.FileInfo) bool {
		if a == nil || b == nil {
			return a == nil && b == nil
		}
		// A directory's time moves with files that are not listed.
		return os.SameFile(a, b) && a.Mode() == b.Mode() && (a.IsDir() || a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()))
	})
}
