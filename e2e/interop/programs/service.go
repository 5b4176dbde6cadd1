//go:build interop

package programs

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// Service asks a program, in any language, what its Eureka client has discovered.
type Service struct{ addr string }

// Discovered is an UP instance as a client library reports it.
type Discovered struct {
	ID       string
	Host     string
	Port     int
	Metadata map[string]any
}

// Discover returns the instances of a service that the client knows.
func (s Service) Discover(service string) ([]Discovered, error) {
	var instances []Discovered
	err := harness.Get("http://" + s.addr + "/services/" + service).JSON(&instances)
	return instances, err
}

// Sees returns nil if the instances of a service that the client knows are exactly addrs.
func (s Service) Sees(service string, addrs ...string) error {
	instances, err := s.Discover(service)
	if err != nil {
		return err
	}
	var seen []string
	for _, instance := range instances {
		seen = append(seen, net.JoinHostPort(instance.Host, strconv.Itoa(instance.Port)))
	}
	slices.Sort(seen)
	if want := slices.Sorted(slices.Values(addrs)); !slices.Equal(seen, want) {
		return fmt.Errorf("the client at %s sees %s at %v, want %v", s.addr, service, seen, want)
	}
	return nil
}

// Via returns a request that has the program GET another service's "/" through
// the sidecar at proxyAddr, with its language's own HTTP client and no retry.
func (s Service) Via(proxyAddr, service string) harness.Request {
	_, port, _ := strings.Cut(proxyAddr, ":")
	return harness.Request{Method: http.MethodGet, URL: "http://" + s.addr + "/via/" + port + "/" + service}
}

// Client is a running service that uses one of the clients outside Java. It
// renews every second, answers "/" with "name:port" and deregisters on Stop.
type Client struct {
	*harness.Process
	Service
	Addr string
}

// StartPython starts a service that uses py-eureka-client.
func StartPython(t harness.T, name, eurekaURL string) *Client {
	t.Helper()
	return startClient(t, []string{PythonInterpreter(t), source(t, "python", "main.py")}, name, eurekaURL)
}

// PythonInterpreter returns a Python that has py-eureka-client.
func PythonInterpreter(t harness.T) string {
	t.Helper()
	return BuildPython(t, "py-eureka-client", source(t, "python"))
}

// StartNode starts a service that uses eureka-js-client. The option "delta" has
// it follow deltas.
func StartNode(t harness.T, name, eurekaURL string, options ...string) *Client {
	t.Helper()
	return startClient(t, []string{"node", NodePackage(t) + "/main.js"}, name, eurekaURL, options...)
}

// NodePackage returns a folder in which Node finds eureka-js-client.
func NodePackage(t harness.T) string {
	t.Helper()
	return BuildNode(t, "eureka-js-client", source(t, "node"))
}

// StartFargo starts a service that uses fargo. The option "json" has it speak
// JSON instead of XML.
func StartFargo(t harness.T, name, eurekaURL string, options ...string) *Client {
	t.Helper()
	return startClient(t, []string{BuildGo(t, "fargo", source(t, "fargo"))}, name, eurekaURL, options...)
}

func startClient(t harness.T, program []string, name, eurekaURL string, options ...string) *Client {
	t.Helper()
	addr := harness.FreeAddr(t)
	_, port := harness.SplitAddr(t, addr)
	args := slices.Concat(program[1:], []string{strings.TrimSuffix(eurekaURL, "/"), name, strconv.Itoa(port)}, options)
	process := harness.Start(t, harness.Command{Name: name + " at " + addr, Path: program[0], Args: args})
	process.Await(harness.Patience, func() error { return harness.Listening(addr) })
	return &Client{Process: process, Service: Service{addr}, Addr: addr}
}
