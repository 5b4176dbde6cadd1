package views

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/rollcall-mesh/rollcall/internal/saved"
)

const stateFile = "views.json"

// formatVersion goes up with any change that an older release would misread. Every later release must open
// the earlier ones. A file that names none is in the first.
const formatVersion = 1

type fileHeader struct {
	Format int `json:"format"`
}

// CheckDir refuses a data directory whose views a newer release has stored, since New would replace them.
func CheckDir(dir string) error {
	if _, err := loadState(dir); errors.Is(err, saved.ErrNewerFormat) {
		return fmt.Errorf("%w: run that release, or choose another --data-dir", err)
	}
	return nil // New logs any other fault, and starts from the config
}

func loadState(dir string) (NodeState, error) {
	return readState(context.Background(), saved.File(filepath.Join(dir, stateFile)))
}

func readState(ctx context.Context, slot saved.Slot) (state NodeState, err error) {
	text, err := slot.Read(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return state, nil
	} else if err != nil {
		return state, err
	}
	var header fileHeader
	if err := json.Unmarshal(text, &header); err != nil {
		return state, fmt.Errorf("%s: %w", slot, err)
	}
	if err := saved.CheckFormat(header.Format, formatVersion); err != nil {
		return state, fmt.Errorf("%s was %w", slot, err)
	}
	err = json.Unmarshal(text, &state)
	return state, err
}

func saveState(dir string, state NodeState) error {
	return saved.File(filepath.Join(dir, stateFile)).Write(context.Background(), encodeState(state))
}

func encodeState(state NodeState) []byte {
	text, _ := json.Marshal(struct { // strings, numbers and addresses cannot fail
		fileHeader
		NodeState
	}{fileHeader{formatVersion}, state})
	return append(text, '\n')
}
