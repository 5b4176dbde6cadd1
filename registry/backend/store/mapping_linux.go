package store

import (
	"syscall"

	bolt "go.etcd.io/bbolt"
)

// releasePages keeps the file from counting as the process's memory. bbolt maps all of it, and reads each page that it
// is about to replace. Linux keeps the pages in its cache while it has room, and maps them again when they are read.
func releasePages(db *bolt.DB) {
	_ = db.View(func(tx *bolt.Tx) error { // within which the mapping cannot move
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, db.Info().Data, uintptr(tx.Size()), syscall.MADV_DONTNEED) // it is only advice
		return nil
	})
}
