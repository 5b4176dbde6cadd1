// Package backup copies a running registry to a file, and merges such a file into one.
//
// A backup is lines of JSON: a header, one line for each instance, and a trailer with a checksum of the rest.
package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/saved"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

const (
	// formatVersion goes up with any change that an older release would misread. Every later release must read the
	// samples in testdata.
	formatVersion = 1
	kind          = "rollcall-backup"
	// maxLine is above the largest registration with every character escaped.
	maxLine = 8 << 20
	// maxInstances is ten times the default of max-instances.
	maxInstances = 10_000_000
)

// Header describes a backup.
type Header struct {
	Kind      string    `json:"kind"`
	Format    int       `json:"format"`
	TakenAt   time.Time `json:"takenAt"`
	Instances int       `json:"instances"`
	// decisions may hold secrets, so they are no part of a Header that is printed.
	decisions []registry.Decision
}

// firstLine carries the decisions too, where an earlier release overlooks them.
type firstLine struct {
	*Header
	Decisions []registry.Decision `json:"decisions,omitempty"`
}

// item is one instance's line.
type item struct {
	Record registry.Record `json:"record"`
	// HeardAt is when any node last heard the instance. Lapsed says that it had no lease when the backup was taken.
	HeardAt time.Time `json:"heardAt"`
	Lapsed  bool      `json:"lapsed,omitempty"`
}

type trailer struct {
	// SHA256 covers the earlier lines, less their line ends.
	SHA256 string `json:"sha256"`
}

// write makes a backup of count items.
func write(w io.Writer, takenAt time.Time, decisions []registry.Decision, count int, itemAt func(int) item) error {
	out, sum := bufio.NewWriterSize(w, 64<<10), sha256.New()
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false) // it would make some values six times as long
	put := func(value any) error {
		line.Reset()
		if err := encoder.Encode(value); err != nil {
			return err
		}
		sum.Write(bytes.TrimSpace(line.Bytes()))
		_, err := out.Write(line.Bytes())
		return err
	}
	err := put(firstLine{&Header{Kind: kind, Format: formatVersion, TakenAt: takenAt.UTC(), Instances: count}, decisions})
	for i := 0; i < count && err == nil; i++ {
		err = put(itemAt(i))
	}
	if err != nil {
		return err
	}
	return errors.Join(put(trailer{hex.EncodeToString(sum.Sum(nil))}), out.Flush())
}

// read calls visit with each item and the length of its line. Only a nil error shows that the backup was whole.
func read(r io.Reader, visit func(it item, size int) error) (Header, error) {
	lines := &lineReader{Scanner: bufio.NewScanner(r), sum: sha256.New()}
	lines.Buffer(nil, maxLine)
	var header Header
	first := firstLine{Header: &header}
	switch err := lines.next(&first); {
	case lines.failed() != nil:
		return header, lines.failed()
	case err != nil || header.Kind != kind || header.Format < 1:
		return header, errors.New("it is not a Rollcall backup")
	}
	if err := saved.CheckFormat(header.Format, formatVersion); err != nil {
		return header, fmt.Errorf("it was %w", err)
	}
	if header.Instances < 0 || header.Instances > maxInstances {
		return header, fmt.Errorf("it claims %d instances, and the limit is %d", header.Instances, maxInstances)
	}
	header.decisions = first.Decisions
	for range header.Instances {
		var it item
		if err := lines.next(&it); err != nil {
			return header, err
		}
		// An earlier release may have stored an instance that is now too large, which must not spoil a whole backup.
		if err := codec.CheckRecord(it.Record); err != nil && !errors.Is(err, codec.ErrTooLarge) {
			return header, fmt.Errorf("it is damaged: line %d: %w", lines.number, err)
		}
		if err := visit(it, len(lines.Bytes())); err != nil {
			return header, err
		}
	}
	return header, lines.finish()
}

type lineReader struct {
	*bufio.Scanner
	sum    hash.Hash
	number int
}

// failed returns an error that is the source's fault, not the text's.
func (l *lineReader) failed() error {
	if errors.Is(l.Err(), bufio.ErrTooLong) {
		return nil
	}
	return l.Err()
}

// next decodes a line. It overlooks a byte order mark and carriage returns, which some tools add.
func (l *lineReader) next(into any) error {
	l.number++
	switch scanned := l.Scan(); {
	case l.failed() != nil:
		return l.failed()
	case l.Err() != nil:
		return fmt.Errorf("it is damaged: line %d is over %d MiB", l.number, maxLine>>20)
	case !scanned:
		return fmt.Errorf("it is cut short: line %d is missing", l.number)
	}
	line := bytes.TrimPrefix(l.Bytes(), []byte("\uFEFF"))
	l.sum.Write(line)
	if json.Unmarshal(line, into) != nil { // its error might quote secret metadata
		return fmt.Errorf("it is cut short or damaged: line %d cannot be read", l.number)
	}
	return nil
}

func (l *lineReader) finish() error {
	want := trailer{hex.EncodeToString(l.sum.Sum(nil))}
	var got trailer
	if err := l.next(&got); err != nil {
		return err
	}
	if got != want {
		return errors.New("it is damaged: it does not match its checksum")
	}
	// One blank line is an editor's.
	if l.Scan() && (len(l.Bytes()) > 0 || l.Scan()) {
		return errors.New("it is damaged: it goes on after its checksum")
	}
	return l.Err()
}
