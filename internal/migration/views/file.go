package views

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rollcall-mesh/rollcall/registry/backend/store"
)

const stateFile = "views.json"

// formatVersion goes up with any change that an older release would misread. Every later release must open
// the earlier ones. A file that names none is in the first.
const formatVersion = 1

var errNewerFormat = errors.New("written by a newer release of Rollcall")

type fileHeader struct {
	Format int `json:"format"`
}

// CheckDir refuses a data directory whose views a newer release has stored, since New would replace them.
func CheckDir(dir string) error {
	if _, err := loadState(dir); errors.Is(err, errNewerFormat) {
		return err
	}
	return nil // New logs any other fault, and starts from the config
}

func loadState(dir string) (state NodeState, err error) {
	path := filepath.Join(dir, stateFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return state, nil
	} else if err != nil {
		return state, err
	}
	var header fileHeader
	if err := json.Unmarshal(text, &header); err != nil {
		return state, fmt.Errorf("%s: %w", path, err)
	}
	if header.Format > formatVersion {
		return state, fmt.Errorf("%s was %w: run that release, or choose another --data-dir", path, errNewerFormat)
	}
	err = json.Unmarshal(text, &state)
	return state, err
}

// saveState replaces the file in one step.
func saveState(dir string, state NodeState) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	path := filepath.Join(dir, stateFile)
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	stored := struct {
		fileHeader
		NodeState
	}{fileHeader{formatVersion}, state}
	if err := errors.Join(json.NewEncoder(file).Encode(stored), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return store.SyncDir(dir)
}
