//go:build interop

// Package clients tests Rollcall with the Eureka clients that people run.
//
// In every mode, with Basic auth, a client registers, renews and discovers; sees an instance added, drained, put back,
// cancelled and edited; registers again after the server has lost it; and deregisters as it stops. A recording proxy
// checks that a client which follows deltas makes no full fetch for these changes, or for 400 random ones.
package clients

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// operation is what a request to the registry does.
type operation string

const (
	register  operation = "register"
	heartbeat operation = "heartbeat"
	cancel    operation = "cancel"
	fullFetch operation = "full fetch"
	delta     operation = "delta"
	lookUp    operation = "look-up"
)

func operationOf(r *http.Request) operation {
	path := strings.TrimSuffix(r.URL.Path, "/")
	switch {
	case r.Method == http.MethodPost:
		return register
	case r.Method == http.MethodPut:
		return heartbeat
	case r.Method == http.MethodDelete:
		return cancel
	case strings.HasSuffix(path, "/apps"):
		return fullFetch
	case strings.HasSuffix(path, "/apps/delta"):
		return delta
	}
	return lookUp
}

// exchange is a request and the status of its reply.
type exchange struct {
	operation operation
	status    int
}

// unanswered is the status of a request that found the server down.
const unanswered = 0

var (
	registered = exchange{register, http.StatusNoContent}
	renewed    = exchange{heartbeat, http.StatusOK}
	polled     = exchange{delta, http.StatusOK}
)

// recorder stands between one client and the server. A client repairs most faults
// by itself, so only its requests show that there was one.
type recorder struct {
	EurekaURL string

	t         *testing.T
	mu        sync.Mutex
	exchanges []exchange
	userAgent string
}

func startRecorder(t *testing.T, serverAddr string) *recorder {
	r := &recorder{t: t}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: serverAddr})
	proxy.Transport = &http.Transport{DisableCompression: true} // the client's own choice must reach the server
	proxy.ModifyResponse = func(reply *http.Response) error {
		r.record(reply.Request, reply.StatusCode)
		return nil
	}
	proxy.ErrorHandler = func(_ http.ResponseWriter, request *http.Request, _ error) {
		r.record(request, unanswered)
		panic(http.ErrAbortHandler) // drops the connection, as the server did
	}
	listener := httptest.NewServer(proxy)
	t.Cleanup(listener.Close)
	r.EurekaURL = listener.URL + "/eureka/"
	return r
}

func (r *recorder) record(request *http.Request, status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.exchanges = append(r.exchanges, exchange{operationOf(request), status})
	r.userAgent = request.UserAgent()
}

// mark returns the present position in the record.
func (r *recorder) mark() int { return len(r.since(0)) }

func (r *recorder) since(mark int) []exchange {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.exchanges[mark:])
}

func (r *recorder) lastUserAgent() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.userAgent
}

// saw returns nil if the given exchanges have happened since mark, in this order.
func (r *recorder) saw(mark int, want ...exchange) error {
	seen, left := r.since(mark), want
	for _, e := range seen {
		if len(left) > 0 && e == left[0] {
			left = left[1:]
		}
	}
	if len(left) > 0 {
		return fmt.Errorf("want %v in %v", want, seen)
	}
	return nil
}

func (r *recorder) wait(mark int, want ...exchange) {
	r.t.Helper()
	harness.Eventually(r.t, func() error { return r.saw(mark, want...) })
}

// waitPolls waits for two more deltas. By the second, a client has applied the
// first and has fetched in full if the hash did not match.
func (r *recorder) waitPolls() {
	r.t.Helper()
	r.wait(r.mark(), polled, polled)
}

// expectOnlyDeltas fails if the client has fetched in full since mark.
func (r *recorder) expectOnlyDeltas(mark int) {
	r.t.Helper()
	r.waitPolls()
	if seen := r.since(mark); slices.ContainsFunc(seen, func(e exchange) bool { return e.operation == fullFetch }) {
		r.t.Errorf("the client fell back to a full fetch: %v", seen)
	}
}

// expectNoErrors fails if a request since mark was refused.
func (r *recorder) expectNoErrors(mark int) {
	r.t.Helper()
	for _, e := range r.since(mark) {
		// fargo looks itself up before it registers.
		if e.status/100 != 2 && e != (exchange{lookUp, http.StatusNotFound}) {
			r.t.Errorf("a %s was answered %d", e.operation, e.status)
		}
	}
}
