package faults

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

const mebibyte = 1 << 20

// The instance that refuses is never ejected here, so that it meets half of the uploads.
func TestLargeBodiesAreRetried(t *testing.T) {
	t.Parallel()
	onEachPath(t, largeBodiesAreRetried)
}

func largeBodiesAreRetried(t *testing.T, p path) {
	m := p.startMesh(t, "defaults: {balancing: round-robin, outliers: {connect-failures: 0, server-errors: 0}}")
	m.uploadPastARefusal(t)
}

func (m mesh) uploadPastARefusal(t *testing.T) {
	backends := m.add(t, "uploads", nil, func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n)
	}, "a")
	m.addDead(t, "uploads", nil, 1)
	awaitHosts(t, m.envoy, "uploads", 2, 0)
	upload := func(mebibytes int) {
		t.Helper()
		request := m.envoy.Request("uploads", "/")
		request.Method, request.Body = http.MethodPost, strings.Repeat("x", mebibytes*mebibyte)
		reply := request.Send()
		if err := reply.OK(); err != nil || reply.Body != fmt.Sprint(len(request.Body)) {
			t.Fatalf("of %d MiB, %q bytes arrived: %v", mebibytes, reply.Body, err)
		}
	}
	for _, size := range []int{2, 5, 32} {
		before := m.envoy.Stat(`^cluster\.uploads\.upstream_rq_retry$`)
		for range 6 {
			upload(size)
		}
		if m.envoy.Stat(`^cluster\.uploads\.upstream_rq_retry$`) == before {
			t.Errorf("no upload of %d MiB met the instance that refuses", size)
		}
	}
	if n := len(backends[0].Received()); n != 18 {
		t.Errorf("18 uploads arrived %d times", n)
	}
}
