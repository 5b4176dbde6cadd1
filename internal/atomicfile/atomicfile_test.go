package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestAFailedWriteLeavesOnlyTheOldFile(t *testing.T) {
	dir, broken := t.TempDir(), errors.New("broken")
	path := filepath.Join(dir, "file")
	for _, step := range []struct {
		text string
		err  error
	}{{"old", nil}, {"half", broken}} {
		if err := Write(path, func(w io.Writer) error {
			_, err := io.WriteString(w, step.text)
			return errors.Join(err, step.err)
		}); !errors.Is(err, step.err) {
			t.Fatalf("writing %q: %v", step.text, err)
		}
	}
	text, _ := os.ReadFile(path)
	entries, _ := os.ReadDir(dir)
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 || string(text) != "old" || len(entries) != 1 {
		t.Errorf("the file holds %q, among %v: %v, %v", text, entries, info, err)
	}
}
