package auth

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/auth/access"
)

func TestTheAnonymousListIsBoundedAndForgets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, onLoopback(access.Config{}))
		streaming, err := g.httpCaller(newRequest(http.MethodGet, local, ""))
		if err != nil {
			t.Fatal(err)
		}
		_, release, err := streaming.hold(t.Context(), Read)
		if err != nil {
			t.Fatal(err)
		}
		for i := range maxAnonymous + 10 {
			serve(g, Read, newRequest(http.MethodGet, fmt.Sprintf("[2001:db8::%x]:1", i), ""))
		}
		if report := g.Anonymous(); len(report.Callers) != maxAnonymous || !report.Truncated {
			t.Errorf("%d callers, truncated %v", len(report.Callers), report.Truncated)
		}

		time.Sleep(anonymousMemory + time.Second)
		if report := g.Anonymous(); len(report.Callers) != 1 || report.Callers[0].OpenStreams != 1 || report.Truncated {
			t.Errorf("want only the open stream, got %d callers, truncated %v", len(report.Callers), report.Truncated)
		}
		release()
		time.Sleep(anonymousMemory + time.Second)
		if report := g.Anonymous(); len(report.Callers) != 0 || len(g.sessions.open) != 0 {
			t.Errorf("left with %+v and %d sessions", report, len(g.sessions.open))
		}
	})
}
