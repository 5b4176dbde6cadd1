//go:build !linux

package store

import bolt "go.etcd.io/bbolt"

// releasePages has nothing to do on macOS, which does not count a file's clean pages against a process.
func releasePages(*bolt.DB) {}
