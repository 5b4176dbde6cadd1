package store

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

func TestTheFileDoesNotStayResident(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := start(t, t.TempDir())
		for i := range 1000 {
			n.Replace(&registry.Instance{Key: registry.NewKey("app", fmt.Sprint(i)), SID: strings.Repeat("x", 1000)}, "", client)
		}
		synctest.Wait()
		for _, entry := range n.Entries() {
			n.Replace(entry.Instance, registry.OutOfService, client) // which reads the pages that it replaces
		}
		synctest.Wait()
		time.Sleep(chorePeriod)
		synctest.Wait()

		mappings, err := os.ReadFile("/proc/self/smaps")
		must(t, err)
		_, ours, _ := strings.Cut(string(mappings), n.store.path)
		_, resident, _ := strings.Cut(ours, "Rss:")
		var kibibytes int
		_, err = fmt.Sscan(resident, &kibibytes)
		if must(t, err); kibibytes > 256 {
			t.Errorf("%d KiB of the file are resident", kibibytes)
		}
	})
}
