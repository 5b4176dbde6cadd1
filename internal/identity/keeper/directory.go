package keeper

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/rollcall-mesh/rollcall/internal/workload"
)

const (
	temporaryPrefix = "rollcall-identity-"
	versionPrefix   = ".identity-"
)

// files are an identity in PEM.
type files struct{ chain, key, roots string }

// Directory holds an identity's files, and is locked against other processes.
type Directory struct {
	Path      string
	lock      *os.File
	temporary bool
}

// OpenDirectory makes the directory if need be. Given no path, it makes a temporary one, which Close removes.
func OpenDirectory(path string) (d *Directory, err error) {
	d = &Directory{temporary: path == ""}
	if d.temporary {
		path, err = temporaryDirectory()
	} else {
		err = os.MkdirAll(path, 0o700)
	}
	if err == nil {
		d.Path, err = filepath.Abs(path)
	}
	if err == nil {
		d.lock, err = lock(d.Path)
	}
	return d, err
}

// temporaryDirectory falls back on /dev/shm, which a container with a read-only root can write.
func temporaryDirectory() (string, error) {
	var faults error
	for _, parent := range []string{os.TempDir(), "/dev/shm"} {
		path, err := os.MkdirTemp(parent, temporaryPrefix)
		if err == nil {
			removeAbandoned(parent)
			return path, nil
		}
		faults = errors.Join(faults, err)
	}
	return "", faults
}

// removeAbandoned deletes the keys that killed sidecars left. A directory with no link may be about to be locked.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), temporaryPrefix) {
			continue
		}
		path := filepath.Join(parent, entry.Name())
		if target, _ := os.Readlink(filepath.Join(path, workload.CurrentLink)); !strings.HasPrefix(target, versionPrefix) {
			continue
		}
		if held, err := lock(path); err == nil {
			_ = os.RemoveAll(path) // it may be another user's
			held.Close()
		}
	}
}

func lock(path string) (*os.File, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	// Some network file systems have no locks, and are used without.
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		dir.Close()
		return nil, fmt.Errorf("another process keeps its identity in %s", path)
	}
	return dir, nil
}

// Close gives the directory up.
func (d *Directory) Close() {
	if d.temporary {
		_ = os.RemoveAll(d.Path) // the next sidecar tries again
	}
	d.lock.Close()
}

// write replaces all three files by one rename, which is what Envoy watches for. The version before stays, for a
// reader that has just followed the link.
func (d *Directory) write(f files) error {
	version, err := os.MkdirTemp(d.Path, versionPrefix)
	if err != nil {
		return err
	}
	current := filepath.Join(d.Path, workload.CurrentLink)
	previous, _ := os.Readlink(current)
	for name, text := range map[string]string{workload.CertificateFile: f.chain, workload.KeyFile: f.key, workload.RootsFile: f.roots} {
		err = errors.Join(err, os.WriteFile(filepath.Join(version, filepath.Base(name)), []byte(text), 0o600))
	}
	if err == nil {
		err = os.Symlink(filepath.Base(version), version+".link")
	}
	if err == nil {
		err = os.Rename(version+".link", current)
	}
	inUse, _ := os.Readlink(current)
	entries, _ := os.ReadDir(d.Path)
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, versionPrefix) && name != inUse && name != previous {
			_ = os.RemoveAll(filepath.Join(d.Path, name)) // the next write tries again
		}
	}
	return err
}
