package harness

import (
	"os"
	"path/filepath"
)

// WatchRaces returns an environment variable for a child. When the test ends, it fails if the child or any of its
// own children has reported a data race. Reports go to files as they are found, so they outlast a kill -9 and do
// not depend on where the child's output goes. Start and Run call it.
func WatchRaces(t T) string {
	dir := t.TempDir()
	t.Cleanup(func() {
		reports, err := os.ReadDir(dir)
		Must(t, err)
		for _, report := range reports {
			t.Errorf("a child process reported a data race:\n%s", ReadFile(t, filepath.Join(dir, report.Name())))
		}
	})
	// By default a program built with -race waits a second before it exits.
	return `GORACE=atexit_sleep_ms=0 log_path="` + filepath.Join(dir, "race") + `"`
}
