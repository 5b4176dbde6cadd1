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
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(harness.ReadFile(t, harness.Root(t, "docs", "routing.md")), -1)
	if len(examples) == 0 {
		t.Fatal("the page has no examples")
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
