package kubernetes

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/registry"
)

// fakeAPI lists and watches the objects of one namespace, with no network. A real API server is in e2e/interop.
type fakeAPI struct {
	mu      sync.Mutex
	version int
	objects map[string]map[string]json.RawMessage
	watches map[string][]chan []byte
	// fail, if set, answers every request.
	fail func(context.Context) error
}

func newFakeAPI() *fakeAPI {
	return &fakeAPI{version: 100, objects: map[string]map[string]json.RawMessage{"services": {}, "pods": {}, "endpointslices": {}}, watches: map[string][]chan []byte{}}
}

func (f *fakeAPI) RoundTrip(r *http.Request) (*http.Response, error) {
	f.mu.Lock()
	if fail := f.fail; fail != nil {
		f.mu.Unlock()
		return nil, fail(r.Context())
	}
	defer f.mu.Unlock()
	kind := path.Base(r.URL.Path)
	if !r.URL.Query().Has("watch") {
		text, err := json.Marshal(map[string]any{
			"metadata": map[string]string{"resourceVersion": strconv.Itoa(f.version)}, "items": slices.Collect(maps.Values(f.objects[kind])),
		})
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(text))}, err
	}
	events := make(chan []byte, 100)
	f.watches[kind] = append(f.watches[kind], events)
	reader, writer := io.Pipe()
	go func() {
		defer writer.Close()
		for {
			select {
			case event, open := <-events:
				if _, err := writer.Write(event); err != nil || !open {
					return
				}
			case <-r.Context().Done():
				return
			}
		}
	}()
	return &http.Response{StatusCode: http.StatusOK, Body: reader}, nil
}

func (f *fakeAPI) send(kind, event string, item object) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.version++
	item.SetNamespace("shop")
	item.SetResourceVersion(strconv.Itoa(f.version))
	text, _ := json.Marshal(item)
	if f.objects[kind][item.GetName()] = text; event == "DELETED" {
		delete(f.objects[kind], item.GetName())
	}
	for _, events := range f.watches[kind] {
		events <- fmt.Appendf(nil, `{"type": %q, "object": %s}`, event, text)
	}
}

// endWatches sends each a last text, and has later requests fail, unless fail is nil.
func (f *fakeAPI) endWatches(last string, fail func(context.Context) error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, events := range slices.Concat(slices.Collect(maps.Values(f.watches))...) {
		events <- []byte(last)
		close(events)
	}
	f.watches, f.fail = map[string][]chan []byte{}, fail
}

func refuse(context.Context) error { return errors.New("connection refused") }

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func (f *fakeAPI) putService(name string, annotations ...string) *service {
	s := &service{}
	s.Name, s.Annotations = name, map[string]string{}
	for pair := range slices.Chunk(annotations, 2) {
		s.Annotations[annotationPrefix+pair[0]] = pair[1]
	}
	s.Spec.Ports = []port{{Name: "metrics", Port: 9090, Protocol: protocolTCP}, {Name: "http", Port: 80, Protocol: protocolTCP}}
	f.send("services", "ADDED", s)
	return s
}

func (f *fakeAPI) putPod(name, version string) *pod {
	p := &pod{}
	p.Name, p.Labels = name, map[string]string{"app.kubernetes.io/version": version}
	f.send("pods", "ADDED", p)
	return p
}

func (f *fakeAPI) putSlice(service, name string, endpoints ...endpoint) *endpointSlice {
	slice := &endpointSlice{AddressType: ipv4, Endpoints: endpoints}
	slice.Name, slice.Labels = name, map[string]string{serviceNameLabel: service}
	slice.Ports = []port{{Name: "metrics", Port: 9090, Protocol: protocolTCP}, {Name: "http", Port: 8080, Protocol: protocolTCP}}
	f.send("endpointslices", "ADDED", slice)
	return slice
}

func podAt(name, ip string) endpoint {
	e := endpoint{Addresses: []string{ip}, Zone: "a"}
	e.TargetRef.Kind, e.TargetRef.Name = "Pod", name
	return e
}

var anyName = config.Namespaces{"shop": {Names: []string{"*"}}}

func (f *fakeAPI) bridge(namespaces config.Namespaces) *Bridge {
	return New(Options{
		Client:   &Client{Namespace: "shop", http: &http.Client{Transport: f}, root: &url.URL{Scheme: "http", Host: "fake"}},
		Registry: registry.New(registry.Options{}), OnImport: func() {}, Ready: func() bool { return false }, Owner: "rollcall", Log: zap.NewNop(),
	}, namespaces)
}

// scene is a Bridge on a fake clock. Its cluster starts with the Service orders, which has the pod a.
type scene struct {
	*fakeAPI
	*Bridge
	t *testing.T
}

const podA = "ORDERS/a.orders.shop 127.0.0.1:8080 UP"

func simulate(t *testing.T, test func(s *scene)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := &scene{fakeAPI: newFakeAPI(), t: t}
		s.putService("orders", "import", "true")
		s.putPod("a", "v1")
		s.putSlice("orders", "orders-1", podAt("a", "127.0.0.1"))
		s.Bridge = s.bridge(nil)
		go s.Run(t.Context())
		s.expect(podA)
		test(s)
	})
}

func listedBy(b *Bridge) (listed []string) {
	for _, e := range b.opts.Registry.Entries() {
		listed = append(listed, fmt.Sprintf("%s %s:%d %s", e.Key, e.IPAddr, e.Port.Number, e.Status))
	}
	slices.Sort(listed)
	return listed
}

func (s *scene) expect(want ...string) {
	s.t.Helper()
	synctest.Wait()
	if got := listedBy(s.Bridge); !slices.Equal(got, want) {
		s.t.Fatalf("listed = %q, want %q", got, want)
	}
}

// expectProblem looks for a text in the status after some time. With no text, the status must have no problem.
func (s *scene) expectProblem(after time.Duration, text string) {
	s.t.Helper()
	time.Sleep(after)
	synctest.Wait()
	status := s.Status()
	all := slices.Concat(status.Stale, status.Mistakes)
	if (text == "") != (len(all) == 0) || !bytes.Contains(fmt.Append(nil, all), []byte(text)) {
		s.t.Fatalf("problems = %q, want %q", all, text)
	}
}
