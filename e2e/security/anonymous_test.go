package security_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestListeningElsewhereNeedsCredentialsOrTheFlag(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--eureka-addr", "--xds-addr"} {
		// No machine has this documentation address, so nothing would be bound even if the rule broke.
		server := harness.NewServer(t, flag, "192.0.2.1:8761").Launch()
		code, log := server.Wait(), server.Log()
		if code == 0 || !strings.Contains(log, "rollcall credential") || !strings.Contains(log, "--allow-anonymous") {
			t.Errorf("%s: exit %d: %s", flag, code, log)
		}
	}
}

func TestAFleetGetsCredentialsGradually(t *testing.T) {
	t.Parallel()
	ops := newCredential(t, "ops", "--role", "operate")
	server := harness.NewServer(t).WriteConfig(configOf(ops) + "  anonymous: {roles: [read, register], names: ['legacy-*']}\n").Start()
	legacy := server.Eureka().Register(harness.Instance{App: "legacy-cart", Addr: nowhere})
	expect(t, "another name", server.Eureka().Post(harness.Instance{App: "payments", Addr: nowhere}), http.StatusUnauthorized)
	expect(t, "an operator's route", server.Get("/api/v1/anonymous"), http.StatusUnauthorized)
	ended, err := subscribe(credential{}.context(t), dial(t, server, nil))
	harness.Must(t, err)

	var report struct {
		Callers []struct {
			Address, Port, Role, App      string
			Allowed, Refused, OpenStreams int
		}
	}
	harness.Must(t, harness.Request{URL: server.URL + "/api/v1/anonymous", Header: ops.header()}.Send().JSON(&report))
	var got []string
	for _, caller := range report.Callers {
		got = append(got, fmt.Sprint(caller))
	}
	if want := []string{
		"{127.0.0.1 eureka operate  0 1 0}", "{127.0.0.1 eureka register  0 1 0}",
		"{127.0.0.1 eureka register LEGACY-CART 1 0 0}", "{127.0.0.1 xds read  1 0 1}",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}

	server.WriteConfig(configOf(ops))
	if err := ended(); status.Code(err) != codes.Unauthenticated {
		t.Errorf("the anonymous stream ended with %v", err)
	}
	expect(t, "a heartbeat", server.Eureka().Do("PUT", legacy.Path(), ""), http.StatusUnauthorized)
}

func TestWebPagesCannotUseALocalServer(t *testing.T) {
	t.Parallel()
	server := harness.NewServer(t).WriteConfig("access: {allowed-hosts: [eureka.example.com]}").Start()
	cart, forged := harness.Instance{App: "cart", Addr: nowhere}, harness.Instance{App: "forged", ID: "forged", Addr: nowhere}
	harness.Must(t, server.Eureka().Post(cart).OK())
	before := listing(t, server.Eureka())

	for page, request := range map[string]harness.Request{
		"another site":  {Header: http.Header{"Origin": {"https://example.net"}, "Sec-Fetch-Site": {"cross-site"}}},
		"another port":  {Header: http.Header{"Origin": {"http://127.0.0.1:3000"}}},
		"a script tag":  {Header: http.Header{"Sec-Fetch-Site": {"cross-site"}, "Sec-Fetch-Dest": {"script"}}},
		"DNS rebinding": {Host: "rebound.example.net:8761"},
	} {
		for _, call := range [][3]string{
			{"GET", "/eureka/apps"}, {"GET", "/api/v1/anonymous"}, {"OPTIONS", "/eureka/" + cart.Path()},
			{"DELETE", "/eureka/" + cart.Path()}, {"POST", "/eureka/" + forged.AppPath(), forged.JSON(t)},
		} {
			request.Method, request.URL, request.Body = call[0], server.URL+call[1], call[2]
			expect(t, fmt.Sprint(page, " ", call[:2]), request.Send(), http.StatusForbidden)
		}
	}
	if after := listing(t, server.Eureka()); after != before {
		t.Errorf("the registry went from %s to %s", before, after)
	}

	for _, host := range []string{"localhost:8761", "rollcall:8761", "rollcall.infra.svc.cluster.local", "eureka.example.com"} {
		reply := harness.Request{URL: server.URL + "/eureka/apps", Host: host, Header: http.Header{"Origin": {"http://" + host}}}.Send()
		expect(t, host, reply, http.StatusOK)
		if reply.Header.Get("Access-Control-Allow-Origin") != "" || reply.Header.Get("Cross-Origin-Resource-Policy") != "same-origin" {
			t.Errorf("%s: the reply can be shared with other origins: %v", host, reply.Header)
		}
	}
}
