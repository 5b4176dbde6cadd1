//go:build interop

package guides

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// preparations set up what a guide's reader already has.
var preparations = map[string]string{
	// A Rollcall stands in for Eureka, and has the new node as a peer from the start.
	// e2e/interop/migration takes the same steps with a Java server.
	"replace-eureka.md": `
		rollcall serve --xds-addr 127.0.0.1:18999 --warm-up=0 --peer-wait 1ms --peer http://127.0.0.1:8762/eureka/ &> eureka.log &
		rollcall agent --app orders --id orders-1 --port 8001 --server 127.0.0.1:8761,127.0.0.1:8762 \
			-- python3 -m http.server --bind 127.0.0.1 8001 &> orders.log &`,
}

func TestGuides(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob(harness.Root(t, "docs", "guides", "*.md"))
	harness.Must(t, err)
	for _, page := range append(pages, harness.Root(t, "docs", "tutorial.md")) {
		name := filepath.Base(page)
		if name == "call-a-service.md" {
			continue // its examples are programs, which e2e/interop/callers runs
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShell(t)
			if output, code := s.run(preparations[name]); code != 0 {
				t.Fatalf("the preparation failed:\n%s", output)
			}
			s.follow(harness.ReadFile(t, page))
		})
	}
}

func TestTheReadmesExample(t *testing.T) {
	t.Parallel()
	_, example, _ := strings.Cut(harness.ReadFile(t, harness.Root(t, "README.md")), "\n## Call a service by name\n")
	newShell(t).follow(example)
}
