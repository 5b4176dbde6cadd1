package traffic_test

import (
	"encoding/json"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/traffic"
)

func FuzzAnotherNodesFailuresAreAllCounted(f *testing.F) {
	f.Add([]byte(`{"` + traffic.NoEndpoint.Key() + `":2,"` + traffic.Unknown.Key() + `":1,"of a later release":4}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var failures, again traffic.Failures
		var byKey map[string]uint64
		if json.Unmarshal(text, &byKey) != nil {
			return
		}
		err := json.Unmarshal(text, &failures)
		var got, want uint64
		for _, n := range failures {
			got += n
		}
		for _, n := range byKey {
			want += n
		}
		written, _ := json.Marshal(failures)
		if err != nil || got != want || json.Unmarshal(written, &again) != nil || again != failures {
			t.Fatalf("it reads as %s, and that as %v: %v", written, again, err)
		}
	})
}
