package store

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"

	bolt "go.etcd.io/bbolt"
)

// A bbolt page starts with a label: its number, its type and its count of elements. A branch page's elements
// follow, and each ends with the number of a child page.
const (
	pageLabelSize     = 16
	pageTypeAt        = 8
	pageCountAt       = 10
	branchPageType    = 1
	leafPageType      = 2
	headerPageType    = 4
	branchElementSize = 16
)

// checkTrees comes before any key is looked up, because bbolt follows a loop of pages until memory runs out.
func checkTrees(tx *bolt.Tx, file io.ReaderAt) error {
	page, seen := make([]byte, tx.DB().Info().PageSize), map[uint64]bool{}
	read := func(id uint64, length int) error {
		if n, _ := file.ReadAt(page[:length], int64(id)*int64(len(page))); n < length {
			return fmt.Errorf("page %d cannot be read", id)
		}
		return nil
	}
	check := func(bucket *bolt.Bucket) error {
		if bucket == nil || bucket.Root() == 0 {
			return nil // it is missing, which is reported later, or has no page of its own
		}
		for pending := []uint64{uint64(bucket.Root())}; len(pending) > 0; pending = pending[1:] {
			id := pending[0]
			if seen[id] {
				return fmt.Errorf("page %d is reached twice", id)
			}
			seen[id] = true
			if err := read(id, pageLabelSize); err != nil { // which is all that is needed of a leaf
				return err
			}
			if kind := binary.NativeEndian.Uint16(page[pageTypeAt:]); kind == leafPageType {
				continue
			} else if kind != branchPageType {
				return fmt.Errorf("page %d holds no keys", id)
			}
			if err := read(id, len(page)); err != nil {
				return err
			}
			// bbolt takes the first child even if the count is 0. A count too large for the page panics, as damage does in bbolt.
			for i := range max(1, int(binary.NativeEndian.Uint16(page[pageCountAt:]))) {
				pending = append(pending, binary.NativeEndian.Uint64(page[pageLabelSize+(i+1)*branchElementSize-8:]))
			}
		}
		return nil
	}
	if err := check(tx.Cursor().Bucket()); err != nil {
		return err
	}
	return cmp.Or(check(tx.Bucket(metaBucket)), check(tx.Bucket(recordsBucket)))
}

// checkPages comes last, because bbolt's check runs in a goroutine of its own, where a bad address would end
// the process. By now every key has been looked up, which leaves the pages' lengths.
func checkPages(tx *bolt.Tx) (err error) {
	pages := int(tx.Size()) / tx.DB().Info().PageSize
	for id := 2; id < pages; id++ {
		page, err := tx.Page(id)
		if err != nil {
			return err
		}
		if page.Type != "free" {
			if id += page.OverflowCount; id >= pages {
				return fmt.Errorf("page %d runs past the end", page.ID)
			}
		}
	}
	for fault := range tx.Check(bolt.WithKVStringer(unread{})) {
		err = cmp.Or(err, fault)
	}
	return err
}

// unread keeps bbolt from quoting a key whose length is what is wrong with it.
type unread struct{}

func (unread) KeyToString([]byte) string   { return "?" }
func (unread) ValueToString([]byte) string { return "?" }
