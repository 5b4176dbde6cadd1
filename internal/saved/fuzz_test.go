package saved

import (
	"encoding/json"
	"errors"
	"testing"
)

// A newer release's value is told from a damaged one, which its owner would replace.
func FuzzOnlyKnownFormatsAreDecoded(f *testing.F) {
	f.Add(1, `["a"]`)
	f.Add(2, `{"changed":true}`)
	f.Add(3, `{"changed":true}`)
	f.Add(0, `[]`)
	f.Fuzz(func(t *testing.T, format int, names string) {
		text, err := json.Marshal(map[string]any{"format": format, "names": json.RawMessage(names)})
		if err != nil {
			return
		}
		var want []string
		readable := json.Unmarshal([]byte(names), &want) == nil && format >= 1 && format <= 2
		got, err := Decode[struct{ Names []string }](text, 2)
		if errors.Is(err, ErrNewerFormat) != (format > 2) || (err == nil) != readable || readable && len(got.Names) != len(want) {
			t.Fatalf("%s gave %q, %v", text, got.Names, err)
		}
	})
}
