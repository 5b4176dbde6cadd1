package views_test

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// caller keeps a copy of a view as Java's DiscoveryClient does, and calls services at the addresses in it.
type caller struct {
	t      harness.T
	eureka *harness.Eureka
	url    string

	mu          sync.Mutex
	instances   map[string]listed
	fullFetches int
	paused      bool
}

type listed struct {
	harness.Listed
	Action string `json:"actionType"`
}

// startCaller fetches from the first server that answers.
func startCaller(t harness.T, view string, servers ...*harness.Server) *caller {
	t.Helper()
	c := &caller{t: t, eureka: harness.NewEureka(t)}
	for _, server := range servers {
		c.eureka.URLs = append(c.eureka.URLs, viewURL(server, view))
	}
	harness.Must(t, c.fetchAll())
	front := httptest.NewServer(c)
	c.url = front.URL
	done := make(chan struct{})
	t.Cleanup(func() {
		close(done)
		front.Close()
	})
	go func() {
		for tick := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-done:
				return
			case <-tick:
				_ = c.refresh() // it keeps its copy while no server answers
			}
		}
	}()
	return c
}

func (c *caller) fetchAll() error {
	instances, _, err := harness.List[listed](c.eureka, "apps/")
	if err == nil {
		c.instances = map[string]listed{}
		c.fullFetches++
		c.apply(instances)
	}
	return err
}

func (c *caller) apply(instances []listed) {
	for _, instance := range instances {
		if c.instances[instance.App+"/"+instance.ID] = instance; instance.Action == "DELETED" {
			delete(c.instances, instance.App+"/"+instance.ID)
		}
	}
}

func (c *caller) refresh() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.paused {
		return nil
	}
	changes, want, err := harness.List[listed](c.eureka, "apps/delta")
	if err != nil {
		return err
	}
	c.apply(changes)
	counts, hash := map[string]int{}, ""
	for _, instance := range c.instances {
		counts[instance.Status]++
	}
	for _, status := range slices.Sorted(maps.Keys(counts)) {
		hash += fmt.Sprintf("%s_%d_", status, counts[status])
	}
	if hash != want {
		return c.fetchAll()
	}
	return nil
}

func (c *caller) pause(paused bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.paused = paused
}

func (c *caller) assertOnlyDeltas() {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fullFetches != 1 {
		c.t.Errorf("the caller fetched in full %d times, want only as it started", c.fullFetches)
	}
}

func (c *caller) addresses(service string) (addrs []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, instance := range c.instances {
		if instance.Status == "UP" && slices.Contains(strings.Split(instance.VIP, ","), service) {
			addrs = append(addrs, net.JoinHostPort(instance.HostName, strconv.Itoa(instance.Port.Number)))
		}
	}
	slices.Sort(addrs)
	return addrs
}

func (c *caller) sees(service string, addrs ...string) error {
	if got, want := c.addresses(service), slices.Sorted(slices.Values(addrs)); !slices.Equal(got, want) {
		return fmt.Errorf("the caller has %s at %v, want %v", service, got, want)
	}
	return nil
}

func (c *caller) await(service string, addrs ...string) {
	c.t.Helper()
	harness.Eventually(c.t, func() error { return c.sees(service, addrs...) })
}

// call returns a request that the caller passes on to a service, with no retry.
func (c *caller) call(service string) harness.Request {
	return harness.Request{URL: c.url + "/" + service}
}

func (c *caller) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	addrs := c.addresses(r.URL.Path[1:])
	if len(addrs) == 0 {
		http.Error(w, "no instance", http.StatusServiceUnavailable)
		return
	}
	reply := harness.Get("http://" + addrs[rand.IntN(len(addrs))] + "/")
	if err := reply.OK(); err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	w.Header().Set(harness.BackendHeader, reply.Backend())
	_, _ = io.WriteString(w, reply.Body)
}
