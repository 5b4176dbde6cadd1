package eureka_test

import (
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
)

func TestCancelsAndEditsKeepNoURLs(t *testing.T) {
	s := newServer(t, eureka.Options{Registry: registry.New(registry.Options{Shared: true})})
	s.register("cart", "a", "")
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, padding := live(), strings.Repeat("x", 60<<10)
	for i := range 100 {
		s.expect(http.StatusNotFound, fmt.Sprint("DELETE /eureka/apps/CART/", i, "?", padding), "")
		s.expect(http.StatusNotFound, fmt.Sprint("DELETE /eureka/apps/CART/", i, padding), "")
		s.expect(http.StatusOK, fmt.Sprintf("PUT /eureka/apps/CART/a/metadata?k%d=v&k%[1]d=%s", i, padding), "")
	}
	if kept := live() - before; kept > 3<<20 {
		t.Errorf("%d KiB are kept", kept>>10)
	}
}
