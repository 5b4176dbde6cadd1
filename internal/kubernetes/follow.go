package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilwait "k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/rollcall-mesh/rollcall/internal/wait"
)

// The pause before a new list doubles from the first to the last, while lists or watches keep failing.
const (
	firstRelistPause = 200 * time.Millisecond
	lastRelistPause  = 5 * time.Second
)

var errWatchEnded = errors.New("the API server ended a watch, so everything is being listed again")

// follower keeps a namespace's copy of one resource current. It is both ends of a reflector: its lister and its store.
type follower[T object] struct {
	*namespace
	resource resource
	empty    func() T
	// put, remove and names are the copy's, and run under the namespace's lock.
	put    func(T)
	remove func(name string)
	names  func() []string

	reflector *cache.Reflector
}

func (f *follower[T]) run(ctx context.Context) {
	f.reflector = cache.NewReflectorWithOptions(f, f.empty(), f, cache.ReflectorOptions{Name: f.resource.name})
	for pause := firstRelistPause; ; pause = min(2*pause, lastRelistPause) {
		started := time.Now()
		err := f.reflector.ListAndWatchWithContext(ctx)
		if ctx.Err() != nil {
			return
		}
		if cause := errors.Unwrap(err); cause != nil {
			err = cause // the reflector adds only the name of a Go type
		}
		f.faults.set(f.resource.name, cmp.Or(err, errWatchEnded))
		if time.Since(started) > time.Minute {
			pause = firstRelistPause
		}
		wait.For(ctx, utilwait.Jitter(pause, 0.5))
	}
}

// IsWatchListSemanticsUnSupported has the reflector list, which shows when the copy is whole on any API server.
func (f *follower[T]) IsWatchListSemanticsUnSupported() bool { return true }

// ListWithContext asks for no version, which gets the newest. An API server's cache may be older than the copy.
func (f *follower[T]) ListWithContext(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	query := url.Values{"limit": {strconv.FormatInt(options.Limit, 10)}, "continue": {options.Continue}}
	page := &list[T]{}
	err := f.Client.call(ctx, listTimeout, request{method: http.MethodGet, resource: f.resource, namespace: f.name, query: query}, page)
	if err == nil && page.ResourceVersion == "" {
		err = errors.New("the reply is not a Kubernetes list")
	}
	for _, item := range page.Items {
		item.trim()
	}
	return page, err
}

func (f *follower[T]) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	query := url.Values{
		"watch": {"true"}, "resourceVersion": {options.ResourceVersion}, "allowWatchBookmarks": {"true"},
		"timeoutSeconds": {strconv.FormatInt(*options.TimeoutSeconds, 10)},
	}
	body, err := f.Client.open(ctx, request{method: http.MethodGet, resource: f.resource, namespace: f.name, query: query})
	if err != nil {
		// Unwrapped, so that the reflector gives up and lists: it would resume on a server that may have been restored.
		return nil, errors.New(err.Error())
	}
	reporter := apierrors.NewClientErrorReporter(http.StatusBadGateway, http.MethodGet, "ClientWatchDecoding")
	return watch.NewStreamWatcher(&eventDecoder[T]{body, json.NewDecoder(body), f.empty}, reporter), nil
}

func (f *follower[T]) List(options metav1.ListOptions) (runtime.Object, error) {
	return f.ListWithContext(context.Background(), options)
}

func (f *follower[T]) Watch(options metav1.ListOptions) (watch.Interface, error) {
	return f.WatchWithContext(context.Background(), options)
}

func (f *follower[T]) Add(item any) error    { return f.change(func() { f.put(item.(T)) }) }
func (f *follower[T]) Update(item any) error { return f.Add(item) }
func (f *follower[T]) Delete(item any) error {
	return f.change(func() { f.remove(item.(T).GetName()) })
}
func (f *follower[T]) Resync() error { return nil }

func (f *follower[T]) Replace(items []any, version string) error {
	defer f.faults.set(f.resource.name, nil)
	return f.change(func() {
		if wentBack(f.reflector.LastSyncResourceVersion(), version) {
			f.distrustUntil = time.Now().Add(distrustFor)
		}
		present := make(map[string]bool, len(items))
		for _, item := range items {
			present[item.(T).GetName()] = true
			f.put(item.(T))
		}
		for _, name := range f.names() {
			if !present[name] {
				f.remove(name)
			}
		}
		delete(f.unlisted, f.resource)
	})
}

func (f *follower[T]) change(apply func()) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	apply()
	wait.Wake(f.changed)
	return nil
}

// wentBack reports whether a list is older than what was seen before it, as when etcd is wiped or restored.
func wentBack(seen, listed string) bool {
	before, errBefore := strconv.ParseUint(seen, 10, 64)
	after, errAfter := strconv.ParseUint(listed, 10, 64)
	return errBefore == nil && errAfter == nil && after < before
}

// eventDecoder is a watch.Decoder.
type eventDecoder[T object] struct {
	body    io.Closer
	decoder *json.Decoder
	empty   func() T
}

func (d *eventDecoder[T]) Close() { _ = d.body.Close() }

func (d *eventDecoder[T]) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType
		Object json.RawMessage
	}
	if err := d.decoder.Decode(&event); err != nil {
		return "", nil, err
	}
	if event.Type == watch.Error {
		// Any error ends the watch with a new list. After a 429 the reflector would wait, and nothing would show it.
		return watch.Error, &metav1.Status{Status: metav1.StatusFailure, Reason: metav1.StatusReasonExpired, Code: http.StatusGone}, nil
	}
	item := d.empty()
	err := json.Unmarshal(event.Object, item)
	item.trim()
	return event.Type, item, err
}
