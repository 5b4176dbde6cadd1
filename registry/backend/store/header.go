package store

import (
	"encoding/binary"
	"errors"
	"hash/fnv"
	"io"
	"os"
)

// A bbolt file starts with two header pages, which its transactions write in turn. When the newer one is damaged,
// bbolt takes it for a torn write and opens the older, which silently undoes a transaction that was acknowledged.
// So the store copies each new header over the older one before it acknowledges, and either is then enough.

// header is the used part of a header page, in the machine's byte order: 16 bytes that say which page it is, then
// fields that end with the transaction's id and their checksum.
type header [80]byte

const (
	fieldsAt   = pageLabelSize
	txIDAt     = 64
	checksumAt = 72
)

func (h header) valid() bool {
	sum := fnv.New64a()
	sum.Write(h[fieldsAt:checksumAt])
	return sum.Sum64() == binary.NativeEndian.Uint64(h[checksumAt:])
}

func (h header) txID() uint64 { return binary.NativeEndian.Uint64(h[txIDAt:]) }

// onPage returns the header as it must be on page 0 or 1.
func (h header) onPage(page int) header {
	clear(h[:fieldsAt])
	binary.NativeEndian.PutUint64(h[:], uint64(page))
	binary.NativeEndian.PutUint16(h[pageTypeAt:], headerPageType)
	return h
}

type headers [2]header

func readHeaders(file io.ReaderAt, pageSize int) (both headers, err error) {
	for page := range both {
		if _, err := file.ReadAt(both[page][:], int64(page*pageSize)); err != nil {
			return both, err
		}
	}
	return both, nil
}

func (both headers) damaged() bool { return !both[0].valid() || !both[1].valid() || both.mislabelled() }

// mislabelled reports damage to the bytes that the checksums do not cover.
func (both headers) mislabelled() bool { return both != headers{both[0].onPage(0), both[1].onPage(1)} }

// mirrorHeader makes both header pages hold the newest valid header. It does not sync: a kill loses nothing that
// was written, and the next transaction's sync takes it along, so a registration pays for no third one.
func mirrorHeader(file *os.File, pageSize int) error {
	both, err := readHeaders(file, pageSize)
	if err != nil {
		return err
	}
	newest := both[0]
	if both[1].valid() && (!newest.valid() || both[1].txID() > newest.txID()) {
		newest = both[1]
	}
	if !newest.valid() {
		return errors.New("both of the file's headers are damaged")
	}
	for page, found := range both {
		if wanted := newest.onPage(page); found != wanted {
			if _, err := file.WriteAt(wanted[:], int64(page*pageSize)); err != nil {
				return err
			}
		}
	}
	return nil
}
