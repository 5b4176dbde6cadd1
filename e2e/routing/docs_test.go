package routing

import (
	"regexp"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// The examples name addresses and files that are not the test's, so they are translated and given to no proxy.
func TestExamplesInTheManualLoad(t *testing.T) {
	t.Parallel()
	var examples [][]string
	for _, page := range []string{"routing.md", "routes.md", "gateways.md"} {
		found := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(harness.ReadFile(t, harness.Root(t, "docs", page)), -1)
		if len(found) == 0 {
			t.Fatalf("%s has no examples", page)
		}
		examples = append(examples, found...)
	}
	plain := harness.Succeed(t, "render")
	for _, example := range examples {
		flags := []string{"--name", "checkout"}
		if strings.HasPrefix(example[1], "gateways:") {
			flags = []string{"--role", "gateway", "--name", "edge"}
		}
		if harness.Succeed(t, append([]string{"render", "--config", harness.WriteFile(t, "rollcall.yaml", example[1])}, flags...)...) == plain {
			t.Errorf("this changes nothing:\n%s", example[1])
		}
	}
}
