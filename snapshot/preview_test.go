package snapshot_test

import (
	"bytes"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// Zones and hints are whatever a client registered.
func TestYAMLHoldsAnyText(t *testing.T) {
	for _, text := range []string{"é😀", "a\x00\nb", "a\x7f", "a\u0085b", "\u009f", "a \u2028 b", "\ufeffa", "\ufffe\uffff"} {
		var written bytes.Buffer
		if err := snapshot.WriteYAML(&written, []*snapshot.Resource{snapshot.EmptyAssignment(text)}); err != nil {
			t.Errorf("%+q: %v", text, err)
			continue
		}
		var read map[string]string
		if err := yaml.Unmarshal(written.Bytes(), &read); err != nil || read["cluster_name"] != text {
			t.Errorf("%+q came back as %+q, %v", text, read["cluster_name"], err)
		}
	}
}
