package registry

import (
	"slices"
	"strings"
	"testing"
)

// Views cut a list into its VIPs and join some again, and access checks each name.
func FuzzAVIPListNamesWhatItsPartsName(f *testing.F) {
	f.Add("Cart:8080, cart,b :", "http://a.test/,a:b,,")
	f.Fuzz(func(t *testing.T, first, second string) {
		names := VIPNames(first + "," + second)
		if parts := slices.Concat(VIPNames(first), VIPNames(second)); !slices.Equal(names, slices.Compact(slices.Sorted(slices.Values(parts)))) {
			t.Fatalf("the list names %q, and its parts %q", names, parts)
		}
		for _, name := range names {
			if name == "" || name != strings.ToLower(strings.TrimSpace(name)) || strings.Contains(name, ",") || strings.Contains(name, "://") {
				t.Fatalf("it names %q", name)
			}
		}
	})
}
