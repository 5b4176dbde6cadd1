package store

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strconv"
	"syscall"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"golang.org/x/sync/errgroup"

	"github.com/rollcall-mesh/rollcall/internal/saved"
)

// decodeShare is how many records one goroutine decodes.
const decodeShare = 1000

// asWritten reads what encoding/json writes.
var asWritten = json.JoinOptions(jsonv1.FormatDurationAsNano(true), jsontext.AllowDuplicateNames(true))

// contents is what a file holds. Rows are in order of id. A new file has no Alive time.
type contents struct {
	state
	rows          []*row
	headerDamaged bool
}

// readFile reads and checks a whole file, without writing to it.
func readFile(path string) (found contents, err error) {
	// bbolt trusts its pages: on a bad one it panics, or reads outside its mapping.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%w (%v)", ErrDamaged, fault)
		}
	}()
	db, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true, PreLoadFreelist: true, Timeout: lockWait})
	if err == nil {
		defer db.Close()
		err = db.View(found.read)
	}
	switch _, fromSystem := errors.AsType[syscall.Errno](err); {
	case errors.Is(err, bolterrors.ErrTimeout):
		return found, ErrInUse
	case err == nil || fromSystem || errors.Is(err, ErrNewerFormat):
		return found, err
	default:
		return found, fmt.Errorf("%w (%w)", ErrDamaged, err)
	}
}

func (c *contents) read(tx *bolt.Tx) error {
	file, err := os.Open(tx.DB().Path())
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() < tx.Size() {
		return fmt.Errorf("cut short at %d of %d bytes", info.Size(), tx.Size())
	}
	if tx.ID() <= 1 {
		return nil // its creator was killed before the first transaction
	}
	if err := checkTrees(tx, file); err != nil {
		return err
	}
	if err := c.readMeta(tx.Bucket(metaBucket)); err != nil {
		return err
	}
	if err := c.readRecords(tx.Bucket(recordsBucket)); err != nil {
		return err
	}
	both, err := readHeaders(file, tx.DB().Info().PageSize)
	if c.headerDamaged = both.damaged(); err != nil || both.mislabelled() {
		return err // bbolt's check would refuse a label that Open is about to mend
	}
	return checkPages(tx)
}

func (c *contents) readMeta(meta *bolt.Bucket) error {
	if meta == nil {
		return errors.New("not a Rollcall store")
	}
	version, err := strconv.Atoi(string(meta.Get(formatKey)))
	if err != nil || version < 1 {
		return errors.New("no format version")
	}
	if err := saved.CheckFormat(version, formatVersion); err != nil {
		return err
	}
	payload, err := unseal(stateKey, meta.Get(stateKey))
	if err != nil {
		return err
	}
	return json.Unmarshal(payload, &c.state)
}

func (c *contents) readRecords(records *bolt.Bucket) (err error) {
	if records == nil {
		return errors.New("no records bucket")
	}
	// Decoding is much of a start, so it uses every core, and the JSON package that reads fastest.
	var decoders errgroup.Group
	defer func() { err = cmp.Or(err, decoders.Wait()) }() // after a panic too, since they read the mapping
	var payloads [][]byte
	decodeLatest := func() {
		rows, texts := c.rows[len(c.rows)-len(payloads):], payloads
		payloads = make([][]byte, 0, decodeShare)
		decoders.Go(func() error {
			var scratch encodedRow
			for i, r := range rows {
				if err := r.decode(texts[i], &scratch); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := records.ForEach(func(key, sealed []byte) error {
		payload, err := unseal(key, sealed)
		if err != nil {
			return err
		}
		if records.Get(key) == nil {
			return errors.New("a record is missing from the index")
		}
		payloads, c.rows = append(payloads, payload), append(c.rows, &row{id: binary.BigEndian.Uint64(key)})
		if len(payloads) == decodeShare {
			decodeLatest()
		}
		return nil
	}); err != nil {
		return err
	}
	decodeLatest()
	if uint64(len(c.rows)) != records.Sequence() {
		return fmt.Errorf("found %d of %d records", len(c.rows), records.Sequence())
	}
	return nil
}
