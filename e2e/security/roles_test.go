package security_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// startWithEveryRole returns a credential named after each role, and an anonymous and a wrong one.
// The registrant's only name is cart.
func startWithEveryRole(t *testing.T) (*harness.Server, map[string]credential) {
	callers := map[string]credential{
		"read":      newCredential(t, "reader", "--role", "read"),
		"register":  newCredential(t, "cart", "--role", "register"),
		"peer":      newCredential(t, "node", "--role", "peer"),
		"operate":   newCredential(t, "ops", "--role", "operate"),
		"anonymous": {},
		"wrong":     {token: "rollcall_WRONG"},
	}
	config := configOf(callers["read"], callers["register"], callers["peer"], callers["operate"])
	return harness.NewServer(t, "--pprof").WriteConfig(config + "views: {canary: {services: {}}}\n").Start(), callers
}

const (
	everyone = "read register peer operate anonymous wrong"
	readers  = "read peer operate"
)

func among(allowed, role string) bool { return slices.Contains(strings.Fields(allowed), role) }

func TestEachRoleOnEveryRoute(t *testing.T) {
	t.Parallel()
	server, callers := startWithEveryRole(t)
	cart, payments := harness.Instance{App: "cart", ID: "1", Addr: nowhere}, harness.Instance{App: "payments", ID: "2", Addr: nowhere}

	type route struct{ method, path, body, allowed string }
	routes := []route{
		{"GET", "/healthz", "", everyone},
		{"GET", "/readyz", "", everyone},
		{"GET", "/actuator/health", "", everyone},
		{"GET", "/actuator/health/liveness", "", everyone},
		{"GET", "/actuator/health/readiness", "", everyone},
		{"GET", "/api/v1/anonymous", "", "operate"},
		{"GET", "/debug/pprof/", "", "operate"},
		{"GET", "/debug/pprof/goroutine", "", "operate"},
		{"GET", "/", "", readers},
		{"GET", "/assets/main.js", "", readers},
		{"GET", "/metrics", "", readers},
	}
	for _, path := range strings.Fields("status services service instances instance find proxies events history progress migration local/views local/node local/proxies local/reach") {
		routes = append(routes, route{"GET", "/api/v1/" + path + "?name=cart&app=cart&id=1", "", readers})
	}
	for _, path := range strings.Fields("drain undrain evict release") {
		routes = append(routes, route{"POST", "/api/v1/" + path + "?app=cart&id=1", "", "operate"})
	}
	for _, base := range []string{"/eureka/", "/eureka/v2/", "//v2//", "/views/canary/eureka/"} {
		for _, path := range []string{"apps", "apps/delta", "apps/CART", "apps/CART/1", "instances/1", "vips/cart", "svips/cart", "status"} {
			routes = append(routes, route{"GET", base + path, "", readers}, route{"HEAD", base + path, "", readers})
		}
		for owner, instance := range map[string]harness.Instance{"register": cart, "": payments} {
			path := base + instance.Path()
			routes = append(routes,
				route{"POST", base + instance.AppPath(), instance.JSON(t), owner + " peer"},
				route{"PUT", path, "", owner + " peer"},
				route{"PUT", path + "/status?value=OUT_OF_SERVICE", "", owner + " peer operate"},
				route{"DELETE", path + "/status", "", owner + " peer operate"},
				route{"PUT", path + "/metadata?weight=0", "", owner + " peer operate"},
				route{"DELETE", path, "", owner + " peer operate"},
			)
		}
	}

	peer := callers["peer"].eureka(server)
	for role, caller := range callers {
		for _, route := range routes {
			harness.Must(t, peer.Post(cart).OK())
			harness.Must(t, peer.Post(payments).OK())
			before := listing(t, peer)
			header := http.Header{"Content-Type": {"application/json"}, "X-Netflix-Discovery-Replication": {"true"}}
			maps.Copy(header, caller.header())
			reply := harness.Request{Method: route.method, URL: server.URL + route.path, Body: route.body, Header: header}.Send()
			what := fmt.Sprint(role, " ", route.method, " ", route.path)
			if among(route.allowed, role) {
				if err := reply.OK(); err != nil {
					t.Errorf("%s: %v", what, err)
				}
				continue
			}
			if caller.name == "" {
				expect(t, what, reply, http.StatusUnauthorized)
			} else {
				expect(t, what, reply, http.StatusForbidden)
			}
			if after := listing(t, peer); after != before {
				t.Errorf("%s changed the registry from %s to %s", what, before, after)
			}
		}
	}
}

func listing(t *testing.T, client *harness.Eureka) string {
	t.Helper()
	instances, err := client.Instances()
	harness.Must(t, err)
	return fmt.Sprint(instances)
}

func TestARegistrantCannotReachAnothersService(t *testing.T) {
	t.Parallel()
	team, owner := newCredential(t, "team", "--role", "register", "--names", "cart,cart-*,shared"), newCredential(t, "node", "--role", "peer")
	server := harness.NewServer(t).WriteConfig(configOf(team, owner)).Start()
	client, peer := team.eureka(server), owner.eureka(server)
	theirs := harness.Instance{App: "shared", ID: "theirs", VIP: "payments", Addr: nowhere}
	harness.Must(t, peer.Post(theirs).OK())
	harness.Must(t, peer.Post(harness.Instance{App: "payments", ID: "1", Addr: nowhere}).OK())
	before := listing(t, peer)

	for what, instance := range map[string]harness.Instance{
		"a VIP list":            {App: "cart", VIP: "cart, Payments:8080"},
		"a secure VIP":          {App: "cart", Fields: map[string]any{"secureVipAddress": "payments"}},
		"a VIP URL":             {App: "cart", VIP: "http://payments"},
		"the app":               {App: "payments", VIP: "cart"},
		"the app, with no VIP":  {App: "payments", Fields: map[string]any{"vipAddress": nil}},
		"an id in a shared app": {App: "shared", ID: "theirs", VIP: "cart"},
	} {
		instance.Addr = nowhere
		expect(t, what, client.Post(instance), http.StatusForbidden)
	}
	for _, request := range []string{"PUT ", "DELETE ", "PUT /status?value=DOWN", "DELETE /status", "PUT /metadata?weight=0", "DELETE /"} {
		method, suffix, _ := strings.Cut(request, " ")
		expect(t, request, client.Do(method, theirs.Path()+suffix, ""), http.StatusForbidden)
	}
	disguised := harness.Instance{App: "payments", VIP: "cart", Addr: nowhere}
	expect(t, "another app in the body", client.Do("POST", "apps/CART", disguised.JSON(t)), http.StatusBadRequest)
	expect(t, "dots in the path", client.Do("DELETE", "apps/CART/../PAYMENTS/1", ""), http.StatusNotFound)
	if after := listing(t, peer); after != before {
		t.Errorf("the registry went from %s to %s", before, after)
	}

	own := harness.Instance{App: "shared", ID: "own", VIP: "cart,cart-v2:80", Addr: nowhere}
	expect(t, "a heartbeat before registering", client.Do("PUT", own.Path(), ""), http.StatusNotFound)
	expect(t, "its own names", client.Post(own), http.StatusNoContent)
}

// Most methods come from reflection, so one that is added later is tested too.
func TestEachRoleOnEveryXDSMethod(t *testing.T) {
	t.Parallel()
	server, callers := startWithEveryRole(t)
	conn := dial(t, server, nil)
	methods := methodsOf(t, conn, callers["read"])
	if !slices.Contains(methods, "/envoy.service.discovery.v3.AggregatedDiscoveryService/DeltaAggregatedResources") {
		t.Fatalf("reflection lists only %v", methods)
	}
	unlisted := []string{"/rollcall.Supervisor/ReportStopped", "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export"}
	for _, method := range append(methods, unlisted...) {
		allowed := readers
		if strings.Contains(method, "ClientStatus") {
			allowed = "operate"
		} else if method == "/grpc.health.v1.Health/Check" {
			allowed = everyone
		}
		for role, caller := range callers {
			stream, err := conn.NewStream(caller.context(t), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
			harness.Must(t, err)
			_ = stream.SendMsg(&emptypb.Empty{}) // RecvMsg reports why it failed
			harness.Must(t, stream.CloseSend())
			got := status.Code(stream.RecvMsg(&emptypb.Empty{}))
			want := codes.PermissionDenied
			if caller.name == "" {
				want = codes.Unauthenticated
			}
			if among(allowed, role) {
				if got == codes.PermissionDenied || got == codes.Unauthenticated || got == codes.DeadlineExceeded {
					t.Errorf("%s was not let in to %s: %v", role, method, got)
				}
			} else if got != want {
				t.Errorf("%s on %s: got %v, want %v", role, method, got, want)
			}
		}
	}
}

func methodsOf(t *testing.T, conn *grpc.ClientConn, caller credential) (methods []string) {
	stream, err := reflectionv1.NewServerReflectionClient(conn).ServerReflectionInfo(caller.context(t))
	harness.Must(t, err)
	ask := func(request *reflectionv1.ServerReflectionRequest) *reflectionv1.ServerReflectionResponse {
		harness.Must(t, stream.Send(request))
		response, err := stream.Recv()
		harness.Must(t, err)
		return response
	}
	services := ask(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}})
	for _, service := range services.GetListServicesResponse().GetService() {
		files := ask(&reflectionv1.ServerReflectionRequest{
			MessageRequest: &reflectionv1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: service.GetName()},
		})
		var file descriptorpb.FileDescriptorProto
		harness.Must(t, proto.Unmarshal(files.GetFileDescriptorResponse().GetFileDescriptorProto()[0], &file))
		for _, declared := range file.GetService() {
			if file.GetPackage()+"."+declared.GetName() != service.GetName() {
				continue
			}
			for _, method := range declared.GetMethod() {
				methods = append(methods, "/"+service.GetName()+"/"+method.GetName())
			}
		}
	}
	return methods
}
