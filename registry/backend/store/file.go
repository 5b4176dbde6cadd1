package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"go.uber.org/zap"
)

// lockWait lets a process that is on its way out release the file.
const lockWait = time.Second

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
	if err == nil {
		if err = initialise(db, mark); err != nil {
			_ = db.Close()
		}
	}
	if err != nil && (info == nil || info.Size() == 0) {
		_ = os.Remove(path) // or the next start would take half a header for damage
	}
	return db, found, err
}

func initialise(db *bolt.DB, mark *marker) error {
	if err := mark.setTrusted(false); err != nil {
		return err
	}
	return db.Update(func(tx *bolt.Tx) error {
		meta, err := tx.CreateBucket(metaBucket)
		if err != nil {
			return err
		}
		_, err = tx.CreateBucket(recordsBucket)
		return errors.Join(err, meta.Put(formatKey, []byte(strconv.Itoa(formatVersion))), putState(tx, state{Alive: time.Now()}))
	})
}

// safeguard gives the open file two good headers and its reserve.
func (s *Store) safeguard(headerDamaged bool) (err error) {
	if s.file, err = os.OpenFile(s.path, os.O_RDWR, 0); err != nil {
		return err
	}
	if err := mirrorHeader(s.file, s.db.Info().PageSize); err != nil {
		return errors.Join(err, s.file.Close())
	}
	if headerDamaged {
		s.opts.Log.Warn("one of the store's two headers was damaged, and has been restored from the other", zap.String("file", s.path))
	}
	s.reserve = reserve{file: s.file, log: s.opts.Log}
	return s.db.View(func(tx *bolt.Tx) error {
		_ = s.reserve.refill(tx.Size(), 0) // it has been logged, and a full disk must not stop a start
		return nil
	})
}

// fileSize is 0 if it cannot be had.
func (s *Store) fileSize() int64 {
	if info, err := os.Stat(s.path); err == nil {
		return info.Size()
	}
	return 0
}

func putState(tx *bolt.Tx, now state) error {
	value, err := new(sealer).seal(stateKey, now)
	if err != nil {
		return err
	}
	return tx.Bucket(metaBucket).Put(stateKey, value)
}

// writeRows is one transaction. The bucket's sequence number counts its records, so that lost ones are noticed.
// Only an urgent one may use the last of the reserve.
func (s *Store) writeRows(rows []row, now state, urgent bool) error {
	defer s.values.reset()
	pageSize := s.db.Info().PageSize
	err := s.db.Update(func(tx *bolt.Tx) error {
		records := tx.Bucket(recordsBucket)
		records.FillPercent = 0.9 // new records go at the end, so pages need little room to spare
		count, cursor := records.Sequence(), records.Cursor()
		for i := range rows {
			key := rowKey(rows[i].id)
			if found, _ := cursor.Seek(key); bytes.Equal(found, key) {
				count--
			}
			if rows[i].removed {
				if err := records.Delete(key); err != nil {
					return err
				}
				continue
			}
			count++
			value, err := s.values.seal(key, rows[i].encoded())
			if err == nil {
				err = records.Put(key, value)
			}
			if err != nil {
				return err
			}
		}
		// At worst each row has a page copied for it, and fills its own pages by half.
		if err := s.reserve.refill(tx.Size(), int64(len(rows)*pageSize+2*s.values.Len())); err != nil && !urgent {
			return err
		}
		return errors.Join(records.SetSequence(count), putState(tx, now))
	})
	if err != nil {
		return err
	}
	return mirrorHeader(s.file, pageSize)
}
