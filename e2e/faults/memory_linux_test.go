package faults

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestAProxyKeepsOnlyTheStartOfALargerBody(t *testing.T) {
	t.Parallel()
	m := startMesh(t, "{}")
	m.add(t, "uploads", nil, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }, "a")
	m.envoy.WaitRoute("uploads")
	peak := func() (kibibytes int) {
		_, rest, _ := strings.Cut(harness.ReadFile(t, fmt.Sprintf("/proc/%d/status", m.envoy.PID())), "VmHWM:")
		_, err := fmt.Sscan(rest, &kibibytes)
		harness.Must(t, err)
		return kibibytes
	}
	before := peak()

	request, err := http.NewRequest(http.MethodPost, "http://"+m.envoy.Addr, io.LimitReader(rand.NewChaCha8([32]byte{}), 256*mebibyte))
	harness.Must(t, err)
	request.Host = "uploads"
	response, err := harness.NewClient(nil).Do(request)
	harness.Must(t, err)
	defer response.Body.Close()

	grown := (peak() - before) / 1024
	t.Logf("the proxy grew by %d MiB", grown)
	if response.StatusCode != http.StatusOK || grown > 96 {
		t.Errorf("an upload of 256 MiB got %s, and the proxy grew by %d MiB", response.Status, grown)
	}
}
