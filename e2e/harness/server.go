package harness

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Server is `rollcall serve`. Its fields are read at each Start, so a test can
// change them before the first start or between two.
type Server struct {
	*Process
	EurekaAddr string
	XDSAddr    string
	DataDir    string   // empty for no --data-dir
	ConfigPath string   // set by WriteConfig
	Args       []string // further flags

	// How the harness reaches the Eureka port. Change them for TLS or credentials.
	URL    string
	Client *http.Client
}

// NewServer picks a server's ports and data directory but does not start it.
func NewServer(t T, args ...string) *Server {
	t.Helper()
	s := &Server{EurekaAddr: FreeAddr(t), XDSAddr: FreeAddr(t), DataDir: t.TempDir(), Args: args}
	s.URL = "http://" + s.EurekaAddr
	s.Process = newProcess(t, Command{Name: "rollcall at " + s.EurekaAddr, Path: Binary(t)})
	return s
}

// StartServer starts a server with further flags and waits until it is ready.
func StartServer(t T, args ...string) *Server {
	t.Helper()
	return NewServer(t, args...).Start()
}

// WriteConfig gives the server a config file, or replaces it in one step.
func (s *Server) WriteConfig(text string) *Server {
	s.t.Helper()
	if s.ConfigPath == "" {
		s.ConfigPath = filepath.Join(s.t.TempDir(), "rollcall.yaml")
	}
	Must(s.t, os.WriteFile(s.ConfigPath+".new", []byte(text), 0o600))
	Must(s.t, os.Rename(s.ConfigPath+".new", s.ConfigPath))
	return s
}

// Launch starts the server and waits for nothing.
func (s *Server) Launch() *Server {
	s.t.Helper()
	args := []string{"serve", "--eureka-addr", s.EurekaAddr, "--xds-addr", s.XDSAddr}
	if s.DataDir != "" {
		args = append(args, "--data-dir", s.DataDir)
	}
	if s.ConfigPath != "" {
		args = append(args, "--config", s.ConfigPath)
	}
	s.Command.Args = slices.Concat(args, s.Args)
	s.Process.Start()
	return s
}

// Start starts the server and waits until it is ready. For one that must warm
// up first, use Launch and WaitHealthy.
func (s *Server) Start() *Server {
	s.t.Helper()
	return s.Launch().WaitReady()
}

// Restart is kill -9 and then Start, on the same ports and data.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	s.Start()
}

// WaitHealthy waits for /healthz: the server takes writes.
func (s *Server) WaitHealthy() *Server {
	s.t.Helper()
	s.Await(Patience, func() error { return s.Get("/healthz").OK() })
	return s
}

// WaitReady waits for /readyz: the server answers reads and xDS.
func (s *Server) WaitReady() *Server {
	s.t.Helper()
	const longestWarmUp = 90 * time.Second
	s.Await(longestWarmUp+Patience, func() error { return s.Get("/readyz").OK() })
	return s
}

// Get fetches a path from the Eureka port.
func (s *Server) Get(path string) Reply {
	return Request{URL: s.URL + path, Client: s.Client}.Send()
}

// EurekaURL returns what a client would have as its defaultZone.
func (s *Server) EurekaURL() string { return s.URL + "/eureka/" }

// Eureka returns a client of this server alone.
func (s *Server) Eureka() *Eureka {
	eureka := NewEureka(s.t, s.EurekaURL())
	eureka.Client = s.Client
	return eureka
}
