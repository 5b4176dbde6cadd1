package snapshot

import (
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/workload"
)

// Envoy refuses a whole cluster for a health check's path that it cannot send.
func FuzzAHealthURLGivesAPathThatCanBeSent(f *testing.F) {
	for _, text := range []string{"http://a.test:8081/actuator/health?a=b c", "https://a.test", "/é %41#x", "health", "a:b/c"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c := Candidate{Workload: &workload.Workload{HealthURL: text}}
		c.parseHealthURL()
		if path := c.healthPath; path != "" && (c.healthPort == 0 || path[0] != '/' || strings.ContainsFunc(path, func(r rune) bool { return r <= ' ' || r > '~' })) {
			t.Fatalf("it is checked at port %d and path %q", c.healthPort, path)
		}
	})
}
