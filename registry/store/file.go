package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"golang.org/x/sync/errgroup"
)

const (
	// lockWait lets a process that is on its way out release the file.
	lockWait = time.Second
	// decodeShare is how many records one goroutine decodes.
	decodeShare = 2000
	// forever is how far back a new store's history goes: all that it ever serves is a recent change at first.
	forever = 100 * 365 * 24 * time.Hour
)

// contents is what a file holds. Rows are in order of id. A new file has no Alive time.
type contents struct {
	state
	rows []*row
}

// openFile opens a file for writing only after a read-only pass has found nothing wrong with it.
func openFile(path string, mark *marker) (*bolt.DB, contents, error) {
	var found contents
	info, err := os.Stat(path)
	switch {
	case err == nil && info.Size() > 0:
		found, err = readFile(path)
	case err == nil && mark.present:
		err = fmt.Errorf("%w (the file is empty)", ErrDamaged)
	case errors.Is(err, fs.ErrNotExist):
		err = nil
	}
	if err != nil {
		return nil, found, err
	}
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: lockWait, NoStatistics: true})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, found, ErrInUse
	}
	if !found.Alive.IsZero() {
		return db, found, err
	}
	found.HistoryFrom = -forever
	if err == nil {
		if err = initialise(db, mark, found.state); err != nil {
			_ = db.Close()
		}
	}
	if err != nil && (info == nil || info.Size() == 0) {
		_ = os.Remove(path) // or the next start would take half a header for damage
	}
	return db, found, err
}

func initialise(db *bolt.DB, mark *marker, first state) error {
	if err := mark.setTrusted(false); err != nil {
		return err
	}
	return db.Update(func(tx *bolt.Tx) error {
		meta, err := tx.CreateBucket(metaBucket)
		if err != nil {
			return err
		}
		_, err = tx.CreateBucket(recordsBucket)
		return errors.Join(err, meta.Put(formatKey, []byte(strconv.Itoa(formatVersion))), putState(tx, first))
	})
}

func putState(tx *bolt.Tx, now state) error {
	now.Alive = time.Now().UTC()
	value, err := seal(stateKey, now)
	if err != nil {
		return err
	}
	return tx.Bucket(metaBucket).Put(stateKey, value)
}

func readFile(path string) (found contents, err error) {
	// bbolt trusts its pages: on a bad one it panics, or reads outside its mapping.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%w (%v)", ErrDamaged, fault)
		}
	}()
	db, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true, Timeout: lockWait})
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
	info, err := os.Stat(tx.DB().Path())
	if err != nil {
		return err
	}
	if info.Size() < tx.Size() {
		return fmt.Errorf("cut short at %d of %d bytes", info.Size(), tx.Size())
	}
	if tx.ID() <= 1 {
		return nil // its creator was killed before the first transaction
	}
	if err := c.readMeta(tx.Bucket(metaBucket)); err != nil {
		return err
	}
	if err := c.readRecords(tx.Bucket(recordsBucket)); err != nil {
		return err
	}
	// Check comes last, because it runs in a goroutine of its own, where a bad address would end the process.
	for fault := range tx.Check() {
		if err == nil {
			err = fault
		}
	}
	return err
}

func (c *contents) readMeta(meta *bolt.Bucket) error {
	if meta == nil {
		return errors.New("not a Rollcall store")
	}
	version, err := strconv.Atoi(string(meta.Get(formatKey)))
	if err != nil || version < 1 {
		return errors.New("no format version")
	}
	if version > formatVersion {
		return fmt.Errorf("%w (format %d; this release reads up to %d)", ErrNewerFormat, version, formatVersion)
	}
	payload, err := unseal(stateKey, meta.Get(stateKey))
	if err != nil {
		return err
	}
	return json.Unmarshal(payload, &c.state)
}

func (c *contents) readRecords(records *bolt.Bucket) error {
	if records == nil {
		return errors.New("no records bucket")
	}
	var payloads [][]byte
	if err := records.ForEach(func(key, sealed []byte) error {
		payload, err := unseal(key, sealed)
		if err == nil {
			payloads, c.rows = append(payloads, payload), append(c.rows, &row{id: binary.BigEndian.Uint64(key)})
		}
		return err
	}); err != nil {
		return err
	}
	if uint64(len(c.rows)) != records.Sequence() {
		return fmt.Errorf("found %d of %d records", len(c.rows), records.Sequence())
	}
	// Decoding is most of a start, so it uses every core.
	var decoders errgroup.Group
	for first := 0; first < len(payloads); first += decodeShare {
		decoders.Go(func() error {
			for i := first; i < min(first+decodeShare, len(payloads)); i++ {
				if err := json.Unmarshal(payloads[i], &c.rows[i].stored); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return decoders.Wait()
}

// writeRows is one transaction. The bucket's sequence number counts its records, so that lost ones are noticed.
func writeRows(db *bolt.DB, rows []row, now state) error {
	return db.Update(func(tx *bolt.Tx) error {
		records := tx.Bucket(recordsBucket)
		records.FillPercent = 0.9 // new records go at the end, so pages need little room to spare
		count := records.Sequence()
		for i := range rows {
			key := rowKey(rows[i].id)
			if records.Get(key) != nil {
				count--
			}
			if rows[i].removed {
				if err := records.Delete(key); err != nil {
					return err
				}
				continue
			}
			count++
			value, err := seal(key, &rows[i].stored)
			if err == nil {
				err = records.Put(key, value)
			}
			if err != nil {
				return err
			}
		}
		return errors.Join(records.SetSequence(count), putState(tx, now))
	})
}
