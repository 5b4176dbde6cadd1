package store

import (
	"errors"
	"os"

	"go.uber.org/zap"
)

const (
	// reserveSize is how much of the disk the file holds beyond the pages in use: room for about 1,500 more instances.
	reserveSize = 2 << 20
	// lastResort is the end of the reserve, which is kept for overrides, edits and cancels, and for a stop.
	lastResort = 512 << 10
	// reserveStep is how much the reserve grows by, so that few transactions pay for its sync.
	reserveStep = 1 << 20
)

// reserve is the tail of the file, filled with zeros so that the file system has given it blocks. Being part of the
// file, it cannot be taken by whatever else fills the disk. Only the writer uses it.
type reserve struct {
	file *os.File
	log  *zap.Logger
	// end is the offset up to which the file has blocks.
	end int64
	// short is why the reserve could not be refilled, or nil.
	short error
}

// refill restores the whole reserve beyond a transaction that adds up to growth bytes to the used ones.
// It returns an error only if that transaction might reach into the last resort.
func (r *reserve) refill(used, growth int64) error {
	r.end = max(r.end, used)
	if r.end >= used+growth+reserveSize {
		return nil
	}
	var err error
	zeros := make([]byte, 64<<10)
	for wanted := used + growth + reserveSize + reserveStep; r.end < wanted && err == nil; {
		if _, err = r.file.WriteAt(zeros, r.end); err == nil {
			r.end += int64(len(zeros))
		}
	}
	if err = errors.Join(err, r.file.Sync()); err != nil && r.short == nil {
		r.log.Warn("the data directory is out of space, so the store is using its reserve", zap.Error(err))
	} else if err == nil && r.short != nil {
		r.log.Info("the store has refilled its reserve")
	}
	// On a disk that never had room for the whole reserve, most of what there is still goes to instances.
	if r.short = err; r.end >= used+growth+min(lastResort, r.end/4) {
		return nil
	}
	return err
}
