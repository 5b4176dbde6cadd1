package lists

import (
	"strconv"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

func FuzzACursorLeadsToTheChangesAfterItOrIsUnknown(f *testing.F) {
	for _, cursor := range []string{"ours.5", "ours.8", "ours.4", "ours.9", "ours.-1", "other.6", "start", "ours.6.6"} {
		f.Add(cursor)
	}
	j := journal{id: "ours", dropped: 5, items: make([]codec.Item, 3)}
	f.Fuzz(func(t *testing.T, cursor string) {
		seen, err := strconv.Atoi(strings.TrimPrefix(cursor, "ours."))
		want := strings.HasPrefix(cursor, "ours.") && err == nil && seen >= 5 && seen <= 8
		if items, known := j.since(cursor); known != want || known && len(items) != 8-seen {
			t.Fatalf("got %d changes; known: %v", len(items), known)
		}
	})
}
