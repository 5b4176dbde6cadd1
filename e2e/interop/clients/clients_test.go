//go:build interop

package clients

import (
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

// client is one library in one of its modes.
type client struct {
	name      string
	start     func(t *testing.T, name, eurekaURL string) *programs.Client
	userAgent string // the product that its requests name, if any
	deltas    bool
}

var clients = []client{
	{"Spring 2026 RestClient", spring(programs.Spring2026, programs.RestClient, "RestClientTransportClientFactories"), "Apache-HttpClient", true},
	{"Spring 2026 WebClient", spring(programs.Spring2026, programs.WebClient, "WebClientTransportClientFactories"), "ReactorNetty", true},
	{"Spring 2026 Jersey", spring(programs.Spring2026, programs.Jersey, "Jersey3TransportClientFactories"), "Jersey", true},
	{"Spring 2025 RestTemplate", spring(programs.Spring2025, programs.RestTemplate, "RestTemplateTransportClientFactories"), "Apache-HttpClient", true},
	{"Spring 2025 RestClient", spring(programs.Spring2025, programs.RestClient, "RestClientTransportClientFactories"), "Apache-HttpClient", true},
	{"Spring 2025 WebClient", spring(programs.Spring2025, programs.WebClient, "WebClientTransportClientFactories"), "ReactorNetty", true},
	{"Spring 2025 Jersey", spring(programs.Spring2025, programs.Jersey, "Jersey3TransportClientFactories"), "Jersey", true},
	{"Spring Hoxton", hoxton, "Java-EurekaClient", true},
	{"py-eureka-client", python, "", true},
	{"eureka-js-client", with(programs.StartNode), "", false},
	{"eureka-js-client deltas", with(programs.StartNode, "delta"), "", true},
	{"fargo XML", with(programs.StartFargo), "Go-http-client", false},
	{"fargo JSON", with(programs.StartFargo, "json"), "Go-http-client", false},
}

func spring(release programs.Release, transport programs.HTTPClient, factory string) func(*testing.T, string, string) *programs.Client {
	return func(t *testing.T, name, eurekaURL string) *programs.Client {
		return startSpring(t, programs.SpringOptions{Name: name, EurekaURL: eurekaURL, Release: release, Transport: transport}, "/transport", factory)
	}
}

func hoxton(t *testing.T, name, eurekaURL string) *programs.Client {
	return startSpring(t, programs.SpringOptions{Name: name, EurekaURL: eurekaURL, Release: programs.Hoxton}, "/balancer", "RibbonLoadBalancerClient")
}

// startSpring also checks which class does a job, since Spring ignores a property that it does not know.
func startSpring(t *testing.T, options programs.SpringOptions, job, class string) *programs.Client {
	service := programs.StartSpringService(t, options)
	if reply := service.Get(job); reply.Body != class {
		t.Fatalf("%s is %v, want %s", job, reply, class)
	}
	return &programs.Client{Process: service.Process, Service: service.Service, Addr: service.Addr}
}

func python(t *testing.T, name, eurekaURL string) *programs.Client {
	return programs.StartPython(t, name, eurekaURL)
}

func with(start func(harness.T, string, string, ...string) *programs.Client, options ...string) func(*testing.T, string, string) *programs.Client {
	return func(t *testing.T, name, eurekaURL string) *programs.Client {
		return start(t, name, eurekaURL, options...)
	}
}
