package lists

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"sync"

	"github.com/klauspost/compress/flate"
)

const (
	gzipHeader = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
	// lastBlock is an empty deflate block that ends the stream.
	lastBlock = "\x03\x00"

	// Level 5 is an eighth smaller than level 2 for a quarter more time. Higher levels gain nothing here.
	compressionLevel = 5
)

// segment is text compressed on its own and flushed to a byte boundary, so segments can be laid end to end.
type segment struct {
	deflated  []byte
	size, crc uint32
	// shift moves the CRC of whatever precedes this segment past it.
	shift uint32
}

type compressor struct {
	writer *flate.Writer
	out    bytes.Buffer
}

var compressors = sync.Pool{New: func() any {
	writer, _ := flate.NewWriter(nil, compressionLevel) // the level is valid
	return &compressor{writer: writer}
}}

func deflate(text []byte) segment {
	c := compressors.Get().(*compressor)
	defer compressors.Put(c)
	c.out.Reset()
	c.writer.Reset(&c.out)
	_, _ = c.writer.Write(text) // a bytes.Buffer takes every write
	_ = c.writer.Flush()
	return segment{
		deflated: bytes.Clone(c.out.Bytes()),
		size:     uint32(len(text)),
		crc:      crc32.ChecksumIEEE(text),
		shift:    crcShift(len(text)),
	}
}

// joinGzip returns one gzip member.
func joinGzip(segments []segment) []byte {
	pieces := append(make([][]byte, 0, len(segments)+2), []byte(gzipHeader))
	var crc, size uint32
	for _, s := range segments {
		pieces = append(pieces, s.deflated)
		crc, size = crcMultiply(crc, s.shift)^s.crc, size+s.size
	}
	trailer := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32([]byte(lastBlock), crc), size)
	return bytes.Join(append(pieces, trailer), nil)
}

// A CRC is a polynomial over GF(2), stored with x⁰ in the top bit, and crc(a+b) = crc(a)·x^(8·len(b)) + crc(b).
// That gives the checksum of joined segments without reading their text again.

func crcMultiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 31)
		b = b>>1 ^ crc32.IEEE&-(b&1)
	}
	return product
}

// crcShift is x^(8·length).
func crcShift(length int) uint32 {
	result, square := uint32(1<<31), uint32(1<<(31-8))
	for ; length > 0; length >>= 1 {
		if length&1 == 1 {
			result = crcMultiply(result, square)
		}
		square = crcMultiply(square, square)
	}
	return result
}
