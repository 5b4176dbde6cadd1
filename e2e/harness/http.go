package harness

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// NewClient returns an HTTP client that uses no proxy and follows no redirect.
// The TLS configuration may be nil.
func NewClient(config *tls.Config) *http.Client {
	return &http.Client{
		Transport:     &http.Transport{TLSClientConfig: config, MaxIdleConnsPerHost: 64},
		Timeout:       Patience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

var defaultClient = NewClient(nil)

// Request is an HTTP request. Only URL is required.
type Request struct {
	Method string
	URL    string // may hold user:password@
	Host   string
	Header http.Header
	Body   string
	Client *http.Client
}

// Reply is a whole HTTP response, or the error that came in its place.
type Reply struct {
	Status int
	Header http.Header
	Body   string
	Err    error
}

// Send sends the request and reads the whole response.
func (r Request) Send() Reply {
	request, err := http.NewRequest(r.Method, r.URL, strings.NewReader(r.Body))
	if err != nil {
		return Reply{Err: err}
	}
	request.Host = r.Host
	for name, values := range r.Header {
		request.Header[http.CanonicalHeaderKey(name)] = values
	}
	response, err := cmp.Or(r.Client, defaultClient).Do(request)
	if err != nil {
		return Reply{Err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return Reply{Status: response.StatusCode, Header: response.Header, Body: string(body), Err: err}
}

// Get fetches a URL.
func Get(url string) Reply { return Request{URL: url}.Send() }

// OK returns nil for a 2xx reply, and otherwise an error that describes it.
func (r Reply) OK() error {
	if r.Err == nil && r.Status/100 != 2 {
		return fmt.Errorf("status %d: %.500s", r.Status, r.Body)
	}
	return r.Err
}

// HasStatus returns nil for a reply with the status, or with 0 for no reply, and otherwise an error that describes it.
func (r Reply) HasStatus(want int) error {
	if r.Status != want {
		return errors.Join(fmt.Errorf("status %d, want %d: %.500s", r.Status, want, r.Body), r.Err)
	}
	if want/100 == 2 {
		return r.Err // only a success must arrive whole
	}
	return nil
}

// Metric returns one of a Prometheus scrape's metrics that has no labels.
func (r Reply) Metric(t T, name string) float64 {
	t.Helper()
	_, rest, _ := strings.Cut(r.Body, "\n"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		t.Fatalf("the metric %s: %v", name, cmp.Or(r.OK(), err))
	}
	return value
}

// JSON decodes the body of a 2xx reply.
func (r Reply) JSON(into any) error {
	if err := r.OK(); err != nil {
		return err
	}
	return json.Unmarshal([]byte(r.Body), into)
}

// Backend returns the name of the Backend that answered, if one did.
func (r Reply) Backend() string { return r.Header.Get(BackendHeader) }
