package snapshot

import (
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

func TestAHealthURLWithNoPathNamesNoCheck(t *testing.T) {
	service := Service{Policy: &policy.Service{}}
	service.Policy.HealthCheck = &policy.HealthCheck{}
	for url, want := range map[string]string{"http://127.0.0.1:8080": "", "http://127.0.0.1:8080/": "/", "http://127.0.0.1/health": "/health"} {
		if got := service.HealthPathOf([]*Candidate{NewCandidate(&workload.Workload{HealthURL: url})}); got != want {
			t.Errorf("%s: proxies check %q, want %q", url, got, want)
		}
	}
}
