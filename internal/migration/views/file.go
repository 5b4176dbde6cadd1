package views

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rollcall-mesh/rollcall/internal/atomicfile"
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
	stored := struct {
		fileHeader
		NodeState
	}{fileHeader{formatVersion}, state}
	return atomicfile.Write(filepath.Join(dir, stateFile), func(w io.Writer) error { return json.NewEncoder(w).Encode(stored) })
}
