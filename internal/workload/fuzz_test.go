package workload

import (
	"encoding/json"
	"maps"
	"testing"
	"unicode/utf8"
)

func FuzzLabelsAgreeWithAMap(f *testing.F) {
	for _, text := range []string{`{"b":"1","a":"","":"\u00e9\n","b":"2"}`, `null`, `{"a":1}`, "{\"\xff\":\"\\ud800\"}"} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var labels, again Labels
		var want map[string]string
		err, wantErr := labels.UnmarshalJSON(text), json.Unmarshal(text, &want)
		if (err == nil) != (wantErr == nil) {
			t.Fatalf("got %v, want %v", err, wantErr)
		} else if err != nil {
			return
		}
		if !maps.Equal(maps.Collect(labels.All), want) || labels.Len() != len(want) {
			t.Fatalf("got %v, want %q", labels, want)
		}
		for name, value := range want {
			if labels.Get(name) != value {
				t.Fatalf("%q is %q, want %q", name, labels.Get(name), value)
			}
		}
		written, _ := labels.MarshalJSON()
		if err := json.Unmarshal(written, &again); err != nil || again != labels || !utf8.Valid(written) {
			t.Fatalf("%s reads back as %v: %v", written, again, err)
		}
	})
}
