//go:build !linux

package sidecar

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// claimOnHost locks a file, which the kernel frees however this process ends.
func claimOnHost(name string) (claim io.Closer, taken bool) {
	file, err := os.OpenFile(filepath.Join(os.TempDir(), name), os.O_RDONLY|os.O_CREATE, 0o644)
	if err != nil {
		return nil, false
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		file.Close()
		return nil, errors.Is(err, syscall.EWOULDBLOCK)
	}
	return file, false
}
