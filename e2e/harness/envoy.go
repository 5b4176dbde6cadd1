package harness

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Envoy is a running proxy.
type Envoy struct {
	*Process
	Addr      string // its listener; the first, if the bootstrap has static ones
	AdminAddr string

	rejectionsExpected bool
}

// StartEnvoy starts a proxy and waits until it has its first configuration.
func StartEnvoy(t T, options EnvoyOptions) *Envoy {
	t.Helper()
	return LaunchEnvoy(t, options).WaitReady()
}

// LaunchEnvoy starts a proxy and waits only for its admin port. The test fails
// at its end if the proxy has rejected an update, unless ExpectRejections is called.
func LaunchEnvoy(t T, options EnvoyOptions) *Envoy {
	t.Helper()
	e := &Envoy{Addr: FreeAddr(t), AdminAddr: FreeAddr(t)}
	path := WriteFile(t, "envoy.yaml", options.bootstrap(t, e.Addr, e.AdminAddr))
	e.Process = Start(t, Command{
		Name: "envoy at " + e.Addr,
		Path: EnvoyBinary(t),
		Args: append([]string{"-c", path, "--disable-hot-restart", "--concurrency", strconv.Itoa(max(options.Workers, 1)), "--log-level", "warn"}, options.Args...),
	})
	t.Cleanup(func() {
		if e.Running() && !e.rejectionsExpected {
			e.Resume()
			if err := e.NoRejections(); err != nil {
				t.Errorf("%v", err)
			}
		}
	})
	e.Await(Patience, func() error { return e.Admin("/ready").Err })
	return e
}

// WaitReady waits until the proxy has its first configuration and is listening.
func (e *Envoy) WaitReady() *Envoy {
	e.t.Helper()
	e.Await(Patience, func() error { return e.Admin("/ready").OK() })
	return e
}

// ExpectRejections lets the proxy reject updates without failing the test.
func (e *Envoy) ExpectRejections() { e.rejectionsExpected = true }

// Request returns a request for a service through the proxy, to Send, Repeat or
// give to StartLoad.
func (e *Envoy) Request(service, path string) Request {
	return Request{URL: "http://" + e.Addr + path, Host: service}
}

// Get calls a service through the proxy.
func (e *Envoy) Get(service, path string) Reply { return e.Request(service, path).Send() }

// Admin fetches a path from the admin port.
func (e *Envoy) Admin(path string) Reply { return Get("http://" + e.AdminAddr + path) }

// Clusters returns the sorted host addresses of each active cluster, ejected
// hosts included.
func (e *Envoy) Clusters() (map[string][]string, error) {
	var dump struct {
		Clusters []struct {
			Name  string
			Hosts []struct {
				Address struct {
					Socket struct {
						Address string
						Port    int `json:"port_value"`
					} `json:"socket_address"`
				}
			} `json:"host_statuses"`
		} `json:"cluster_statuses"`
	}
	if err := e.Admin("/clusters?format=json").JSON(&dump); err != nil {
		return nil, err
	}
	clusters := map[string][]string{}
	for _, cluster := range dump.Clusters {
		hosts := []string{}
		for _, host := range cluster.Hosts {
			hosts = append(hosts, net.JoinHostPort(host.Address.Socket.Address, strconv.Itoa(host.Address.Socket.Port)))
		}
		slices.Sort(hosts)
		clusters[cluster.Name] = hosts
	}
	return clusters, nil
}

// HasHosts returns nil if the cluster's hosts are exactly addrs. A cluster that
// does not exist has none.
func (e *Envoy) HasHosts(cluster string, addrs ...string) error {
	clusters, err := e.Clusters()
	if want := slices.Sorted(slices.Values(addrs)); err == nil && !slices.Equal(clusters[cluster], want) {
		return fmt.Errorf("cluster %s has hosts %v, want %v", cluster, clusters[cluster], want)
	}
	return err
}

// WaitHosts waits until the cluster's hosts are exactly addrs. A new service's
// route follows its hosts, so call WaitRoute before counting on it.
func (e *Envoy) WaitHosts(cluster string, addrs ...string) {
	e.t.Helper()
	e.Await(Patience, func() error { return e.HasHosts(cluster, addrs...) })
}

// WaitRoute waits until a GET of the service's "/" succeeds.
func (e *Envoy) WaitRoute(service string) {
	e.t.Helper()
	e.Await(Patience, func() error { return e.Get(service, "/").OK() })
}

// Stats returns the counters and gauges whose names match a regular expression.
func (e *Envoy) Stats(pattern string) (map[string]int, error) {
	reply := e.Admin("/stats?filter=" + url.QueryEscape(pattern))
	stats := map[string]int{}
	for line := range strings.Lines(reply.Body) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		if n, err := strconv.Atoi(value); err == nil {
			stats[name] = n
		}
	}
	return stats, reply.OK()
}

// Stat returns the sum of the Stats that match. Envoy creates some only on first
// use, so no match is 0.
func (e *Envoy) Stat(pattern string) int {
	e.t.Helper()
	stats, err := e.Stats(pattern)
	Must(e.t, err)
	sum := 0
	for _, n := range stats {
		sum += n
	}
	return sum
}

// NoRejections returns nil if the proxy has accepted every update so far.
func (e *Envoy) NoRejections() error {
	stats, err := e.Stats(`\.update_rejected$`)
	for name, n := range stats {
		if n > 0 {
			err = errors.Join(err, fmt.Errorf("envoy rejected updates: %s is %d", name, n))
		}
	}
	// A cluster's counters go when the cluster does, but the log stays.
	for line := range strings.Lines(e.Log()) {
		if strings.Contains(line, " rejected: ") {
			return errors.Join(err, errors.New(line))
		}
	}
	return err
}
