package identity

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/rollcall-mesh/rollcall/internal/saved"
)

// keyFile holds the keys that a node made for itself, readable by its owner alone. An empty path keeps nothing.
type keyFile string

type storedIssuer struct {
	Root string `json:"root"`
	Key  string `json:"key"`
	Born int64  `json:"born"`
}

// read quotes nothing of the file in an error.
func (f keyFile) read() (issuers []*issuer, err error) {
	text, err := os.ReadFile(string(f))
	if f == "" || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	_ = os.Chmod(string(f), 0o600) // a copy or a volume may have widened it; only the owner can narrow it
	unusable := fmt.Errorf("%s is damaged, or was written by a newer Rollcall; delete it to have this node make a new signing key", f)
	var file stored[[]storedIssuer]
	if json.Unmarshal(text, &file) != nil || file.Format != recordFormat {
		return nil, unusable
	}
	for _, entry := range file.Value {
		parsed, err := parseIssuer([]byte(entry.Root), []byte(entry.Key))
		if err != nil {
			return nil, unusable
		}
		parsed.born = entry.Born
		issuers = append(issuers, parsed)
	}
	return issuers, nil
}

func (f keyFile) write(ctx context.Context, issuers []*issuer) error {
	if f == "" {
		return nil
	}
	file := stored[[]storedIssuer]{Format: recordFormat}
	for _, i := range issuers {
		key, err := EncodeKey(i.key)
		if err != nil {
			return err
		}
		file.Value = append(file.Value, storedIssuer{string(EncodeCertificates(i.root())), string(key), i.born})
	}
	text, err := json.Marshal(file)
	if err != nil {
		return err
	}
	return saved.File(f).Write(ctx, text)
}
