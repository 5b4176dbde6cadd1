package operate

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestExplainFollowsAnInstanceToEachProxy(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	client := server.Eureka()
	for _, instance := range []harness.Instance{
		{ID: "near", Addr: Idle(1), Metadata: map[string]string{"zone": "east"}},
		{ID: "far", Addr: Idle(2), Metadata: map[string]string{"zone": "west"}},
		{ID: "down", Addr: Idle(3), Status: "DOWN"},
		{ID: "portless", Addr: Idle(4), Fields: map[string]any{"port": map[string]any{"$": 9, "@enabled": "false"}}},
	} {
		instance.App = "orders"
		client.Register(instance)
	}
	harness.Must(t, client.Post(harness.Instance{App: "orders", ID: "crashed", Addr: Idle(5), Interval: time.Second, Duration: 2 * time.Second}).OK())
	harness.Expect(t, CLI(t, server, "explain", "near"), 0, "no proxy is known to have it", "no proxy subscribes to orders")
	harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}, NodeID: "web-1", Zone: "east"})

	await(t, server, "explain crashed", "no longer registered", "expired")
	await(t, server, "explain near", "It gets traffic from 1 proxy", "ok lease renewed", "ok status UP", "orders uses the default policy",
		Idle(1)+" in orders, weight 1, zone east", "web-1", "yes in-sync")
	harness.Expect(t, CLI(t, server, "explain", "far"), 0, "It is on standby", "standby in-sync")
	harness.Expect(t, CLI(t, server, "explain", "down"), 0, "no traffic from connected proxies, because its status is DOWN", "stop status DOWN")
	harness.Expect(t, CLI(t, server, "explain", "portless"), 0, "neither its port nor its secure port is enabled")
	harness.Expect(t, CLI(t, server, "explain", "ORDERS"), 0, "Traffic goes to 2 of 4 instances. 1 of 1 proxy in sync.", "balancing: least-request")
	harness.Expect(t, CLI(t, server, "explain", "nobody"), 3, `nothing registered is named "nobody"`)

	harness.Expect(t, CLI(t, server, "drain", "far", "--wait"), 0)
	harness.Expect(t, CLI(t, server, "explain", "far"), 0, "because it is drained", "by operator at 127.0.0.1; it reports itself UP")
	harness.Expect(t, CLI(t, server, "services"), 0, "orders degraded 1 4 1 0 east=1")
	harness.Expect(t, CLI(t, server, "instances", "orders", "--only", "unrouted"), 0, "ORDERS/down", "ORDERS/far", "no: neither its port")
	if listed := CLI(t, server, "instances", "--search", "WEST").Stdout; strings.Count(listed, "ORDERS/") != 1 || !strings.Contains(listed, "ORDERS/far") {
		t.Errorf("a search for a zone listed:\n%s", listed)
	}
	harness.Expect(t, CLI(t, server, "instances", "payments"), 3, "no service or app is named")
	harness.Expect(t, CLI(t, server, "events", "payments"), 3, "no service or app is named")
	client.Register(harness.Instance{App: "billing", ID: "b", VIP: "pay", Addr: Idle(6)})
	harness.Expect(t, CLI(t, server, "explain", "billing"), 0, "BILLING is an app", "BILLING/b pay")
	harness.Expect(t, CLI(t, server, "instances", "--only", "sideways"), 2, "sideways")
	harness.Expect(t, CLI(t, server, "drain", "orders"), 2, "orders is a service")
	harness.Expect(t, CLI(t, server, "evict", "down"), 0, "Evicted ORDERS/down")
	harness.Expect(t, CLI(t, server, "evict", "down"), 3)
	harness.Expect(t, harness.Rollcall(t, "__complete", "drain", "--server", server.URL, "ORDERS/n"), 0, "ORDERS/near :4")
	harness.Expect(t, harness.Rollcall(t, "version"), 0, "rollcall ")
}

func TestExplainNamesAProxyThatRejectsTheCluster(t *testing.T) {
	t.Parallel()
	server := harness.NewServer(t).WriteConfig("services: {pay: {tls: {ca-file: " + t.TempDir() + "/missing.pem}}}").Start()
	server.Eureka().Register(harness.Instance{
		App: "pay", ID: "p", Addr: Idle(1), Fields: map[string]any{"securePort": map[string]any{"$": 9, "@enabled": "true"}},
	})
	harness.LaunchEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}}).ExpectRejections()
	await(t, server, "explain pay", "0 of 1 proxy in sync, 1 rejecting", "missing.pem")
	harness.Expect(t, CLI(t, server, "explain", "p"), 0, "rejected by 1 of 1 proxy", "missing.pem")
	harness.Expect(t, CLI(t, server, "drain", "p", "--wait"), 0)
}

func TestEventsAreFollowedThroughARestart(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	o := StartOrders(t, server)
	events := startCLI(t, server, "events", "orders", "--follow", "-o", "json")
	events.WaitLog(`"id":"b"`)
	server.Eureka().Register(harness.Instance{App: "payments", Addr: Idle(1)})
	harness.Expect(t, CLI(t, server, "drain", "a"), 0)
	events.WaitLog("drained")

	stopping := time.Now()
	if code := server.Stop(); code != 0 || time.Since(stopping) > 4*time.Second {
		t.Errorf("with a follower waiting, the server took %v to exit with %d", time.Since(stopping), code)
	}
	server.Start()
	o.LeaseA.Cancel()
	events.WaitLog("cancelled")
	if code := events.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	var got []string
	for line := range strings.Lines(events.Log()) {
		var event struct{ Kind, ID, Source string }
		if json.Unmarshal([]byte(line), &event) == nil {
			got = append(got, fmt.Sprint(event))
		}
	}
	if want := "[{registered a client} {registered b client} {drained a operator} {cancelled a client}]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestEventsShowWhatChangedInThePolicy(t *testing.T) {
	t.Parallel()
	server := harness.NewServer(t).WriteConfig("services: {orders: {timeouts: {connect: 1s}}}").Start()
	StartOrders(t, server)
	server.WriteConfig("defaults: {balancing: random}\nservices: {orders: {timeouts: {connect: 2s}}, cart: {balancing: random}}")
	await(t, server, "events", `policy-changed services.orders timeouts.connect: "1s" -> "2s"`, "services.cart added")
	listed := CLI(t, server, "events", "orders")
	if harness.Expect(t, listed, 0, "services.orders", `defaults added; balancing: unset -> "random"`); strings.Contains(listed.Stdout, "cart") {
		t.Errorf("the events of orders are:\n%s", listed.Stdout)
	}
	harness.Expect(t, CLI(t, server, "events", "nobody"), 3)
}

func TestRegisteredTextCannotSteerTheTerminal(t *testing.T) {
	t.Parallel()
	const escapes = "\x1b[2J\u009b31m\u202e\r\t\x7f\nforged"
	server := harness.StartServer(t)
	for _, id := range []string{"a\u009b2J\u202e/../&b", "c\u009b"} {
		harness.Must(t, server.Eureka().Post(harness.Instance{App: "orders", ID: id, Addr: Idle(1), Metadata: map[string]string{"zone": escapes}}).OK())
	}
	for _, command := range [][]string{
		{"services"}, {"instances"}, {"events"}, {"explain", "orders"}, {"explain", "c\u009b"}, {"explain", Idle(1)}, {"drain", "a\u009b2J\u202e/../&b"},
	} {
		for _, format := range []string{"table", "json"} {
			result := CLI(t, server, append(command, "-o", format)...)
			output := result.Stdout + result.Stderr
			if strings.ContainsFunc(output, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) ||
				strings.Contains(output, "\nforged") || !strings.Contains(output, `\u009b`) {
				t.Errorf("%q as %s printed %q", command, format, output)
			}
		}
	}
	var listed struct {
		Instances []struct{ Zone, Status string }
	}
	harness.Must(t, json.Unmarshal([]byte(CLI(t, server, "instances", "-o", "json").Stdout), &listed))
	if first := listed.Instances[0]; first.Zone != escapes || first.Status != "OUT_OF_SERVICE" {
		t.Errorf("JSON gave %q", first)
	}
}

func TestTheCLIUsesCredentialsAndNeverPrintsThem(t *testing.T) {
	t.Parallel()
	reader, readerEntry := harness.NewCredential(t, "viewer", "--role", "read")
	operator, operatorEntry := harness.NewCredential(t, "alice", "--role", "operate")
	authority := harness.NewAuthority(t, "ca")
	pair := authority.Issue("127.0.0.1")
	server := harness.NewServer(t, "--tls-cert", harness.WriteFile(t, "cert", pair.Cert), "--tls-key", harness.WriteFile(t, "key", pair.Key))
	server.URL, server.Client = "https://"+server.EurekaAddr, harness.NewClient(authority.ClientConfig())
	server.WriteConfig(harness.CredentialsHeader + readerEntry + operatorEntry + "  anonymous: {roles: [register], names: ['*']}\n").Start()
	StartOrders(t, server)

	ca := "ROLLCALL_CA=" + harness.WriteFile(t, "ca", authority.Cert)
	at := func(urls string) string {
		return "ROLLCALL_SERVER=" + strings.ReplaceAll(urls, "HOST", server.EurekaAddr)
	}
	for _, test := range []struct {
		command string
		env     []string
		code    int
		want    string
	}{
		{"services", []string{at("https://HOST")}, 1, "certificate"},
		{"services", []string{at("https://HOST"), ca}, 5, "--token-file"},
		{"services", []string{at("https://HOST"), ca, "ROLLCALL_TOKEN=" + reader}, 0, "orders"},
		{"drain a", []string{at("https://HOST"), ca, "ROLLCALL_TOKEN=" + reader}, 5, "lacks the operate role"},
		{"drain a --wait", []string{at("https://HOST"), ca, "ROLLCALL_TOKEN_FILE=" + harness.WriteFile(t, "token", operator+"\r\n")}, 0, "Drained"},
		{"events", []string{at("https://viewer:" + reader + "@HOST/eureka/"), ca}, 0, "by operator alice"},
		{"services", []string{at("https://" + harness.FreeAddr(t) + ",https://viewer:" + reader + "@HOST"), ca}, 0, "orders"},
		{"services", []string{at("https://alice:" + reader + "@HOST"), ca}, 5, "wrong user name"},
		{"services", []string{at("https://viewer:" + reader + "@" + harness.FreeAddr(t))}, 1, "connection refused"},
		{"services", []string{at("https://viewer:%" + reader + "@HOST")}, 2, "percent-encoded"},
		{"services --help", []string{at("https://viewer:" + reader + "@HOST"), "ROLLCALL_TOKEN=" + operator}, 0, "--server"},
	} {
		result := harness.Run(t, harness.Command{Path: harness.Binary(t), Args: strings.Fields(test.command), Env: test.env})
		if err := result.Ended(test.code, test.want); err != nil {
			t.Errorf("%s with %q: %v", test.command, test.env, err)
		}
		if output := result.Stdout + result.Stderr; strings.Contains(output, reader) || strings.Contains(output, operator) {
			t.Errorf("%s printed a secret: %s", test.command, output)
		}
	}
}

func TestAWarmingNodeListsNothingAsIfItWereAll(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	// A heartbeat for an unknown lease, just after an empty start, shows that a fleet is running.
	server.Eureka().Do("PUT", "apps/ORDERS/a", "")
	await(t, server, "status", "not ready")
	for _, command := range []string{"services", "instances", "explain a", "drain a"} {
		harness.Expect(t, CLI(t, server, strings.Fields(command)...), 1, "not ready")
	}
	harness.Must(t, harness.Contains(server.Get("/metrics").Body, "rollcall_ready 0"))
}

// startCLI is CLI for a command that runs on.
func startCLI(t *testing.T, server *harness.Server, args ...string) *harness.Process {
	t.Helper()
	return harness.Start(t, harness.Command{Name: args[0], Path: harness.Binary(t), Args: append(args, "--server", server.URL)})
}

// await repeats a command until it succeeds with the texts.
func await(t *testing.T, server *harness.Server, command string, wanted ...string) {
	t.Helper()
	harness.Eventually(t, func() error { return CLI(t, server, strings.Fields(command)...).Ended(0, wanted...) })
}

func TestTheXDSPortIsNamedAsTheWrongOne(t *testing.T) {
	t.Parallel()
	status := harness.Command{Path: harness.Binary(t), Args: []string{"status", "--server", harness.StartServer(t).XDSAddr}}
	// Now and then gRPC's first bytes come before the request has left, which net/http reports as a broken connection.
	harness.Eventually(t, func() error { return harness.Contains(harness.Run(t, status).Stderr, "give the Eureka port") })
}
