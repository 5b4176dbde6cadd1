package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	// BackendHeader names, in a reply, the backend that answered.
	BackendHeader = "X-Backend"
	// RequestHeader carries the id that a Load gives each request.
	RequestHeader = "X-Load-Id"

	backendVariable = "HARNESS_BACKEND"
)

// Received is a request as a backend saw it.
type Received struct {
	At     time.Time
	Method string
	Host   string
	URI    string
	Header http.Header
}

// Backend is a service that speaks HTTP/1.1 and cleartext HTTP/2 and records
// what it receives. By default it answers with its name, after the time in the
// query parameter "delay", if any.
type Backend struct {
	Name string
	Addr string

	t       T
	journal string // a file, so that the record outlives kill -9
	server  *http.Server
	sockets sync.Map // the listener and open connections of a backend started by Serve
}

// NewBackend picks a backend's address but does not start it.
func NewBackend(t T, name string) *Backend {
	t.Helper()
	return &Backend{Name: name, Addr: FreeAddr(t), t: t, journal: WriteFile(t, "received.json", "")}
}

// StartBackend starts a default backend in this process.
func StartBackend(t T, name string) *Backend {
	t.Helper()
	return NewBackend(t, name).Serve(nil)
}

// Serve starts the backend in this process with a handler, or nil for the default.
func (b *Backend) Serve(handler http.Handler) *Backend {
	b.t.Helper()
	var plainTCP net.ListenConfig
	plainTCP.SetMultipathTCP(false) // whose sockets take no filter, which Vanish needs
	listener, err := plainTCP.Listen(context.Background(), "tcp", b.Addr)
	Must(b.t, err)
	journal, err := os.OpenFile(b.journal, os.O_WRONLY|os.O_APPEND, 0)
	Must(b.t, err)
	server := backendServer(b.Name, journal, handler)
	b.server = server
	b.sockets.Store(listener, nil)
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			b.sockets.Delete(conn)
		} else {
			b.sockets.Store(conn, nil)
		}
	}
	go func() { _ = server.Serve(listener) }() // ends with Close
	b.t.Cleanup(func() {
		server.Close()
		journal.Close()
	})
	return b
}

// Close drops the listener and the connections of a backend started by Serve.
func (b *Backend) Close() { b.server.Close() }

// Command returns a command that runs the backend as a process of its own. It
// has no graceful shutdown: SIGTERM drops its requests.
func (b *Backend) Command() Command {
	b.t.Helper()
	self, err := os.Executable()
	Must(b.t, err)
	return Command{Name: b.Name, Path: self, Args: []string{b.Name, b.Addr, b.journal}, Env: []string{backendVariable + "=1"}}
}

// Spawn starts the backend as a process that can be killed.
func (b *Backend) Spawn() *Process {
	b.t.Helper()
	p := Start(b.t, b.Command())
	p.Await(Patience, func() error { return Listening(b.Addr) })
	return p
}

// Any program that imports the harness can stand in as a backend, which saves
// building one.
func init() {
	if os.Getenv(backendVariable) == "" {
		return
	}
	name, addr := os.Args[1], os.Args[2]
	journal, err := os.OpenFile(os.Args[3], os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		log.Fatal(err)
	}
	server := backendServer(name, journal, nil)
	server.Addr = addr
	log.Fatal(server.ListenAndServe())
}

func backendServer(name string, journal io.Writer, handler http.Handler) *http.Server {
	if handler == nil {
		handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if delay, err := time.ParseDuration(r.URL.Query().Get("delay")); err == nil {
				time.Sleep(delay)
			}
			fmt.Fprint(w, name)
		})
	}
	var mu sync.Mutex
	encoder := json.NewEncoder(journal)
	server := &http.Server{Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		err := encoder.Encode(Received{At: time.Now(), Method: r.Method, Host: r.Host, URI: r.RequestURI, Header: r.Header})
		mu.Unlock()
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set(BackendHeader, name)
		handler.ServeHTTP(w, r)
	})
	return server
}

// Received returns every request that has reached the backend, answered or not.
func (b *Backend) Received() []Received {
	b.t.Helper()
	var all []Received
	for line := range strings.Lines(ReadFile(b.t, b.journal)) {
		if !strings.HasSuffix(line, "\n") {
			break // still being written
		}
		var received Received
		Must(b.t, json.Unmarshal([]byte(line), &received))
		all = append(all, received)
	}
	return all
}

// Addrs returns the backends' addresses.
func Addrs(backends ...*Backend) []string {
	addrs := make([]string, len(backends))
	for i, backend := range backends {
		addrs[i] = backend.Addr
	}
	return addrs
}
