package xds_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"go.uber.org/goleak"
	rpcstatus "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/xds"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a server and a gRPC connection to it, in a synctest bubble: time is fake, and "nothing was sent" is certain.
type rig struct {
	*xds.Server
	*source
	t       *testing.T
	variant xds.Variant
	conn    *grpc.ClientConn
	stop    func()
}

func serve(ctx context.Context, listener net.Listener, opts xds.Options, more ...grpc.ServerOption) (*xds.Server, *grpc.Server) {
	if opts.Gate == nil {
		opts.Gate = &readiness.Gate{}
	}
	discovery := xds.New(opts)
	server := grpc.NewServer(append(discovery.ServerOptions(), more...)...)
	discovery.Register(ctx, server)
	go func() { _ = server.Serve(listener) }()
	return discovery, server
}

func withServer(t *testing.T, variant xds.Variant, opts xds.Options, test func(*testing.T, *rig), more ...grpc.ServerOption) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{source: newSource(), t: t, variant: variant}
		opts.Source = r.source
		listener := bufconn.Listen(1 << 16)
		ctx, stop := context.WithCancel(context.Background())
		var server *grpc.Server
		r.Server, server = serve(ctx, listener, opts, more...)
		conn, err := grpc.NewClient("passthrough:///rollcall", grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithStaticStreamWindowSize(1<<16),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
		must(t, err)
		r.conn, r.stop = conn, stop
		defer func() {
			conn.Close()
			stop()
			server.Stop()
			synctest.Wait()
			if scopes, stats := r.openScopes(), r.Stats(); scopes != 0 || r.openWatches() != 0 || stats.Streams != 0 || len(r.Proxies()) != 0 {
				t.Errorf("left after the end: %d scopes, %d watches, %+v", scopes, r.openWatches(), stats)
			}
		}()
		test(t, r)
	})
}

func inBothVariants(t *testing.T, opts xds.Options, test func(*testing.T, *rig), more ...grpc.ServerOption) {
	for _, variant := range []xds.Variant{xds.StateOfTheWorld, xds.Delta} {
		t.Run(string(variant), func(t *testing.T) { withServer(t, variant, opts, test, more...) })
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// either picks what to expect where the variants differ.
func (r *rig) either(sotw, delta string) string {
	if r.variant == xds.Delta {
		return delta
	}
	return sotw
}

// reply is a response of either variant. Its items are "name@version", or "-name" for a removal.
type reply struct {
	typ            snapshot.Type
	items          []string
	nonce, version string
}

func (r reply) String() string {
	return strings.Join(append([]string{r.typ.String()}, r.items...), " ")
}

// client is one stream, driven step by step.
type client struct {
	t       testing.TB
	variant xds.Variant
	stream  grpc.ClientStream
	close   context.CancelFunc
	// node goes with the next request only.
	node    *corev3.Node
	names   [snapshot.TypeCount][]string
	nonces  [snapshot.TypeCount]string
	replies chan reply
	ended   chan error
}

const aggregated = snapshot.TypeCount

func dial(t testing.TB, conn *grpc.ClientConn, variant xds.Variant, service snapshot.Type) *client {
	verb := "Stream"
	if variant == xds.Delta {
		verb = "Delta"
	}
	method := fmt.Sprintf([...]string{
		cds:        "/envoy.service.cluster.v3.ClusterDiscoveryService/%sClusters",
		eds:        "/envoy.service.endpoint.v3.EndpointDiscoveryService/%sEndpoints",
		lds:        "/envoy.service.listener.v3.ListenerDiscoveryService/%sListeners",
		rds:        "/envoy.service.route.v3.RouteDiscoveryService/%sRoutes",
		sds:        "/envoy.service.secret.v3.SecretDiscoveryService/%sSecrets",
		aggregated: "/envoy.service.discovery.v3.AggregatedDiscoveryService/%sAggregatedResources",
	}[service], verb)
	ctx, cancel := context.WithCancel(t.Context())
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	must(t, err)
	return &client{t: t, variant: variant, stream: stream, close: cancel, node: &corev3.Node{Id: "node", Cluster: "web"}}
}

func (r *rig) connect(service snapshot.Type) *client {
	c := dial(r.t, r.conn, r.variant, service)
	c.replies, c.ended = make(chan reply, 100), make(chan error, 1)
	go func() {
		for {
			got, err := c.receive()
			if err != nil {
				c.ended <- err
				return
			}
			c.replies <- got
		}
	}()
	return c
}

func (c *client) receive() (got reply, err error) {
	var url string
	if c.variant == xds.Delta {
		var m discoveryv3.DeltaDiscoveryResponse
		err = c.stream.RecvMsg(&m)
		url, got.nonce, got.version = m.TypeUrl, m.Nonce, m.SystemVersionInfo
		for _, r := range m.Resources {
			got.items = append(got.items, r.Name+"@"+r.Version)
		}
		for _, name := range m.RemovedResources {
			got.items = append(got.items, "-"+name)
		}
	} else {
		var m discoveryv3.DiscoveryResponse
		err = c.stream.RecvMsg(&m)
		url, got.nonce, got.version = m.TypeUrl, m.Nonce, m.VersionInfo
		for _, r := range m.Resources {
			got.items = append(got.items, strings.TrimSpace(string(r.Value)))
		}
	}
	slices.Sort(got.items)
	for t := range snapshot.TypeCount {
		if t.URL() == url {
			got.typ = t
		}
	}
	return got, err
}

// message is a request of either variant. Names are the whole subscription, from which delta's are worked out.
type message struct {
	names   []string
	nonce   string
	failure string
	holds   map[string]string
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}

// send ignores errors, which the stream's reader reports in full.
func (c *client) send(t snapshot.Type, m message) {
	var failure *rpcstatus.Status
	if m.failure != "" {
		failure = &rpcstatus.Status{Message: m.failure}
	}
	if c.variant == xds.Delta {
		req := &discoveryv3.DeltaDiscoveryRequest{
			Node: c.node, TypeUrl: t.URL(), ResponseNonce: m.nonce, ErrorDetail: failure, InitialResourceVersions: m.holds,
		}
		if !slices.Equal(m.names, c.names[t]) {
			req.ResourceNamesSubscribe, req.ResourceNamesUnsubscribe = without(m.names, c.names[t]), without(c.names[t], m.names)
		}
		_ = c.stream.SendMsg(req)
	} else {
		req := &discoveryv3.DiscoveryRequest{Node: c.node, TypeUrl: t.URL(), ResponseNonce: m.nonce, ErrorDetail: failure, ResourceNames: m.names}
		if len(m.holds) > 0 {
			req.VersionInfo = "earlier"
		}
		_ = c.stream.SendMsg(req)
	}
	c.node, c.names[t] = nil, m.names
}

func (c *client) want(t snapshot.Type, names ...string) { c.send(t, message{names: names}) }

func (c *client) ack(t snapshot.Type) { c.nack(t, "") }

func (c *client) nack(t snapshot.Type, reason string) {
	c.send(t, message{names: c.names[t], nonce: c.nonces[t], failure: reason})
}

// drain returns everything that the server will send without more input or time.
func (c *client) drain() (replies []reply) {
	synctest.Wait()
	for len(c.replies) > 0 {
		got := <-c.replies
		c.nonces[got.typ] = got.nonce
		replies = append(replies, got)
	}
	return replies
}

// expect checks that exactly these responses come, in this order.
func (c *client) expect(want ...string) []reply {
	c.t.Helper()
	replies := c.drain()
	if got := fmt.Sprint(replies); got != fmt.Sprint(want) || len(c.ended) > 0 {
		c.t.Fatalf("got %s, want %v (stream ended: %v)", got, want, len(c.ended) > 0)
	}
	return replies
}

// accept is expect, and then an acknowledgement of each response.
func (c *client) accept(want ...string) {
	c.t.Helper()
	for _, got := range c.expect(want...) {
		c.ack(got.typ)
	}
}

// settle acknowledges responses until none comes.
func (c *client) settle() {
	for replies := c.drain(); len(replies) > 0; replies = c.drain() {
		for _, got := range replies {
			c.ack(got.typ)
		}
	}
}

func (c *client) expectEnd(code codes.Code, text string) {
	c.t.Helper()
	synctest.Wait()
	select {
	case err := <-c.ended:
		if status.Code(err) != code || !strings.Contains(err.Error(), text) {
			c.t.Fatalf("the stream ended with %v, want %v and %q", err, code, text)
		}
	default:
		c.t.Fatalf("the stream is still open, want %v", code)
	}
}

// sidecar returns an aggregated stream that is in sync with one service "a" and its route.
func (r *rig) sidecar() *client {
	r.set(cluster("a", "1"), resource(eds, "a", "1"), resource(lds, "in", "1", "table"), resource(rds, "table", "1", "a"))
	c := r.connect(aggregated)
	c.want(cds)
	c.want(eds, "a")
	c.want(lds)
	c.want(rds, "table")
	c.settle()
	return c
}
