package identity

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestARestoreAddsNoRoot(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	header := `{"kind":"rollcall-backup","format":1,"takenAt":"2027-01-01T00:00:00Z","instances":0,"decisions":[{"name":"identity/root/a",` +
		`"rank":1,"version":{"time":1,"node":"A"},"value":{"format":1,"value":{"id":"foreign-root","until":"2100-01-01T00:00:00Z"}}}]}`
	file := harness.WriteFile(t, "backup", fmt.Sprintf("%s\n{\"sha256\":\"%x\"}\n", header, sha256.Sum256([]byte(header))))
	harness.Succeed(t, "restore", "--server", server.URL, file)
	if status := server.Get("/api/v1/identity"); status.OK() != nil || harness.Contains(status.Body, "foreign-root") == nil {
		t.Errorf("after the restore: %d %s", status.Status, status.Body)
	}
}
