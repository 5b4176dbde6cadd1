package main

import (
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
)

type disk struct {
	strings.Builder
	full bool
}

func (d *disk) Write(data []byte) (int, error) {
	if d.full {
		return 0, syscall.ENOSPC
	}
	return d.Builder.Write(data)
}

func TestTheBufferedLogGoesOnOnceAFullDiskHasRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file := &disk{full: true}
		buffer := buffered(file)
		log, err := newLogger(buffer, "info", "json")
		if err != nil {
			t.Fatal(err)
		}
		log.Info("while full")
		_ = buffer.Sync()
		file.full = false
		log.Info("afterwards")
		if err := buffer.Stop(); err != nil || !strings.Contains(file.String(), "afterwards") {
			t.Errorf("got %q and %v, want the later line", file.String(), err)
		}
	})
}
