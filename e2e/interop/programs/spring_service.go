//go:build interop

package programs

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// HTTPClient is a library that a Spring service makes requests with.
type HTTPClient string

// Any but Jersey can call a service, and any but Feign can reach the registry.
// Hoxton has no RestClient. RestTemplate reaches the registry in 2025.0 alone,
// where it is the default.
const (
	RestClient   HTTPClient = "restclient"
	RestTemplate HTTPClient = "resttemplate"
	WebClient    HTTPClient = "webclient"
	Feign        HTTPClient = "feign"
	Jersey       HTTPClient = "jersey"
)

// SpringOptions describes a SpringService. Name and EurekaURL are required.
type SpringOptions struct {
	Name       string
	EurekaURL  string     // its defaultZone, which may list several with commas
	Release    Release    // Spring2026 by default
	Transport  HTTPClient // how it reaches the registry; the release's own choice by default
	Properties []string   // key=value
}

// SpringService is an ordinary Spring Boot service. It renews and fetches every
// second, has a lease of 30 s, and answers "/" with "name:port".
type SpringService struct {
	SpringApp
	Service
}

// NewSpringService picks a service's port but does not start it.
func NewSpringService(t harness.T, options SpringOptions) *SpringService {
	t.Helper()
	transport := map[HTTPClient][]string{
		WebClient:  {"eureka.client.webclient.enabled=true"},
		RestClient: {"eureka.client.restclient.enabled=true"},
	}[options.Transport]
	addr := harness.FreeAddr(t)
	return &SpringService{
		SpringApp: SpringApp{
			Addr:       addr,
			Properties: slices.Concat(quickClient(options.Name, options.EurekaURL), transport, options.Properties),
			t:          t,
			java:       buildService(t, cmp.Or(options.Release, Spring2026), options.Transport == Jersey),
			readyLog:   "Started Service",
		},
		Service: Service{addr},
	}
}

// StartSpringService starts a service. It registers as it starts, but that may
// not have reached the registry yet.
func StartSpringService(t harness.T, options SpringOptions) *SpringService {
	t.Helper()
	s := NewSpringService(t, options)
	s.Start()
	return s
}

func buildService(t harness.T, release Release, jersey bool) Java {
	t.Helper()
	const main = "interop.Service"
	profiles := []string{"service"}
	if release == Spring2026 {
		profiles = append(profiles, "boot4")
	}
	switch {
	case release == Hoxton: // has Jersey anyway
		project := release.project(t, main, profiles, "service")
		project.Version = "11" // its Spring cannot read the class files of Java 17
		return BuildJava(t, project)
	case jersey:
		return BuildJava(t, release.project(t, main, append(profiles, "jersey"), "service", "restclient", "jersey"))
	}
	// An archive pays only for the builds that start several times.
	project := release.project(t, main, profiles, "service", "restclient")
	project.Training = training(t, main)
	return BuildJava(t, project)
}

// Call returns a request that has the service GET a path of another, by name,
// through a load-balanced client. The reply is the other's body, or a 502.
func (s *SpringService) Call(client HTTPClient, service, path string) harness.Request {
	return harness.Request{
		Method: http.MethodGet,
		URL:    "http://" + s.Addr + "/call/" + string(client) + "/" + service + "?path=" + url.QueryEscape(path),
	}
}
