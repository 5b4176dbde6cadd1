package security_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	statusv3 "github.com/envoyproxy/go-control-plane/envoy/service/status/v3"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

// memoryCap is the server's GOMEMLIMIT, in MiB, and the most that it may ever have resident.
const memoryCap = 384

// capped is a server with little memory.
type capped struct {
	*harness.Server
	t *testing.T
}

// underACap gives an excess a server of its own, which the kernel stops at twice the cap. Others must still be served.
func underACap(t *testing.T, excess func(*capped), args ...string) {
	t.Parallel()
	s := &capped{harness.NewServer(t, append(args, "--warm-up=0s")...), t}
	s.Command.Path, s.Command.Env = harness.PlainBinary(t), []string{fmt.Sprint("GOMEMLIMIT=", memoryCap, "MiB")}
	s.Start()
	harness.Must(t, unix.Prlimit(s.PID(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: 2 * memoryCap << 20, Max: 2 * memoryCap << 20}, nil))
	cart := harness.Instance{App: "cart", ID: "1", Addr: nowhere, Duration: time.Hour}
	harness.Must(t, s.Eureka().Post(cart).OK())

	excess(s)

	expect(t, "a heartbeat from the same address", s.Eureka().Do("PUT", cart.Path(), ""), http.StatusOK)
	otherHost, other := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}, s.Eureka()
	other.Client = harness.NewClient(nil)
	other.Client.Transport.(*http.Transport).DialContext = otherHost.DialContext
	expect(t, "another host's new service", other.Post(harness.Instance{App: "theirs", Addr: "127.0.0.2:9"}), http.StatusNoContent)
	conn := dial(t, s.Server, nil, grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
		return otherHost.DialContext(ctx, "tcp", addr)
	}))
	_, err := ask(credential{}.context(t), conn, forEndpoints("cart"))
	harness.Must(t, err)

	var peak int
	_, rest, _ := strings.Cut(harness.ReadFile(t, fmt.Sprintf("/proc/%d/status", s.PID())), "VmHWM:")
	_, err = fmt.Sscan(rest, &peak)
	harness.Must(t, err)
	if t.Logf("the peak was %d MiB", peak>>10); peak>>10 > memoryCap {
		t.Errorf("that is past the cap of %d MiB", memoryCap)
	}
}

func forEndpoints(names ...string) *discoveryv3.DiscoveryRequest {
	return &discoveryv3.DiscoveryRequest{Node: &corev3.Node{Id: "test"}, TypeUrl: snapshot.Endpoints.URL(), ResourceNames: names}
}

const readingLimit = "MiB for requests being read"

// stall sends a request, or its start, on many connections that stay open and are never read. Some must be refused.
func (s *capped) stall(connections int, start, reason string) {
	for range connections {
		conn, err := net.Dial("tcp", s.EurekaAddr)
		harness.Must(s.t, err)
		s.t.Cleanup(func() { conn.Close() })
		_, _ = io.WriteString(conn, start) // fails if it has been refused already
	}
	s.WaitLog(reason)
}

func (s *capped) refuses(what string, reply harness.Reply, want int, reason string) {
	s.t.Helper()
	if reply.Status != want || !strings.Contains(reply.Body, reason) {
		s.t.Errorf("%s: got %d %.200q (%v), want %d %q", what, reply.Status, reply.Body, reply.Err, want, reason)
	}
}

func (s *capped) postZipped(path, body string) harness.Reply {
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	fmt.Fprint(zipper, body)
	harness.Must(s.t, zipper.Close())
	header := http.Header{"Content-Type": {"application/json"}, "Content-Encoding": {"gzip"}}
	return harness.Request{Method: "POST", URL: s.EurekaURL() + path, Body: zipped.String(), Header: header}.Send()
}

func expectExhausted(t *testing.T, err error, reason string) {
	t.Helper()
	if status.Code(err) != codes.ResourceExhausted || !strings.Contains(err.Error(), reason) {
		t.Errorf("got %.300v, want RESOURCE_EXHAUSTED and %q", err, reason)
	}
}

func TestStalledBodiesAreBounded(t *testing.T) {
	underACap(t, func(s *capped) {
		s.stall(500, "POST /eureka/apps/cart HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1048576\r\n\r\n"+strings.Repeat(" ", 1e6), readingLimit)
		expect(t, "a registration from the same address", s.Eureka().Post(harness.Instance{App: "cart", ID: "2", Addr: nowhere}), http.StatusNoContent)
	})
}

func TestStalledHeadersAreBounded(t *testing.T) {
	underACap(t, func(s *capped) {
		var start strings.Builder
		start.WriteString("GET /eureka/apps HTTP/1.1\r\n")
		for i := 0; start.Len() < 60<<10; i++ {
			fmt.Fprintf(&start, "%x:\n", i)
		}
		s.stall(500, start.String(), readingLimit)
	})
}

func TestBodiesThatDecodeToMuchMoreAreRefused(t *testing.T) {
	unreachable := "http://" + harness.FreeAddr(t) + "/eureka/"
	underACap(t, func(s *capped) {
		const batch = "peerreplication/batch/"
		s.refuses("empty items", s.postZipped(batch, `{"replicationList":[`+strings.Repeat("{},", 3e6)+"{}]}"), 413, "items")
		s.refuses("spaces", s.postZipped(batch, strings.Repeat(" ", 20<<20)), 503, readingLimit)
		s.refuses("empty values", s.postZipped("apps/cart", `{"instance":{"x":[`+strings.Repeat("0,", 5e5)+"0]}}"), 413, "10000 values")
	}, "--peer", unreachable, "--peer-wait=100ms")
}

func TestRepliesThatInflateOrDecodeToMuchMoreAreRefused(t *testing.T) {
	for reason, reply := range map[string]struct {
		text   string
		copies int
	}{
		"items": {`{"applications":{"application":[{"instance":[` + strings.Repeat("{},", 5e6) + "{}]}]}}", 1},
		"bytes": {strings.Repeat(" ", 1<<20), 600},
	} {
		t.Run(reason, func(t *testing.T) {
			var zipped bytes.Buffer
			zipper := gzip.NewWriter(&zipped)
			fmt.Fprint(zipper, reply.text)
			harness.Must(t, zipper.Close())
			java := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if strings.Contains(r.URL.Path, "rollcall") {
					http.NotFound(w, r)
				} else if r.Method == http.MethodGet {
					w.Header().Set("Content-Encoding", "gzip")
					_, _ = w.Write(bytes.Repeat(zipped.Bytes(), reply.copies))
				} else {
					fmt.Fprint(w, `{"responseList":[]}`)
				}
			}))
			t.Cleanup(java.Close)
			underACap(t, func(s *capped) { s.WaitLog(reason + " with 384 MiB of memory") }, "--peer", java.URL+"/eureka/", "--peer-wait=100ms")
		})
	}
}

func TestRegistrationsCannotCreateServicesWithoutEnd(t *testing.T) {
	underACap(t, func(s *capped) {
		serving := func(id, services int) harness.Instance {
			var vips []string
			for i := range services {
				vips = append(vips, fmt.Sprint("s", id, "-", i))
			}
			return harness.Instance{App: "many", ID: fmt.Sprint(id), Addr: nowhere, VIP: strings.Join(vips, ",")}
		}
		s.refuses("1,000 VIPs", s.Eureka().Post(serving(0, 1000)), 413, "the limit is 100")
		for id := range 179 {
			harness.Must(t, s.Eureka().Post(serving(id, 100)).OK())
		}
		s.refuses("18,001 services", s.Eureka().Post(serving(179, 100)), 507, "20000 services")
	})
}

func TestLargeInstancesAreBounded(t *testing.T) {
	underACap(t, func(s *capped) {
		reply := harness.Reply{Status: http.StatusNoContent}
		for id := 0; id < 2000 && reply.OK() == nil; id++ {
			padding := map[string]string{"padding": strings.Repeat("x", 250<<10)}
			reply = s.Eureka().Post(harness.Instance{App: "large", ID: fmt.Sprint(id), Addr: nowhere, Metadata: padding})
		}
		s.refuses("one more", reply, 507, "MiB for instances")
		harness.Must(t, s.Get("/eureka/apps").OK())
		s.stall(100, "GET /eureka/apps/LARGE HTTP/1.1\r\nHost: localhost\r\n\r\n", "MiB for streams and replies")
	})
}

func field(number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), value)
}

func TestXDSRequestsThatDecodeToMuchMoreAreRefused(t *testing.T) {
	underACap(t, func(s *capped) {
		// These are put together as bytes, or the test would take the gigabytes itself.
		empties := bytes.Repeat(field(1, nil), 15<<19)
		metadata := field(3, field(1, append(field(1, []byte("list")), field(2, field(6, empties))...)))
		for reason, encoded := range map[string][]byte{
			"shorten its metadata": field(2, metadata), "one connection's limit": bytes.Repeat(field(3, nil), 15<<19),
		} {
			request := forEndpoints()
			request.ProtoReflect().SetUnknown(encoded)
			var three sync.WaitGroup
			for range 3 {
				conn, ctx := dial(t, s.Server, nil), credential{}.context(t)
				three.Go(func() {
					// All three may not fit while they are being read, and one that is refused for that tries again.
					_, err := ask(ctx, conn, request)
					for strings.Contains(fmt.Sprint(err), "requests being read") || status.Code(err) == codes.Unavailable {
						_, err = ask(ctx, conn, request)
					}
					expectExhausted(t, err, reason)
				})
			}
			three.Wait()
		}
		request := &statusv3.ClientStatusRequest{}
		request.ProtoReflect().SetUnknown(empties)
		_, err := statusv3.NewClientStatusDiscoveryServiceClient(dial(t, s.Server, nil)).FetchClientStatus(credential{}.context(t), request)
		if !strings.Contains(fmt.Sprint(err), "limit of 65536 bytes") {
			t.Errorf("CSDS: got %v", err)
		}
	})
}

func TestStalledXDSRequestsAreBounded(t *testing.T) {
	underACap(t, func(s *capped) {
		conn, err := net.Dial("tcp", s.XDSAddr)
		harness.Must(t, err)
		defer conn.Close()
		var headers bytes.Buffer
		encoder := hpack.NewEncoder(&headers)
		for _, header := range [][2]string{
			{":method", "POST"}, {":scheme", "http"}, {":authority", "localhost"},
			{":path", discoveryv3.AggregatedDiscoveryService_StreamAggregatedResources_FullMethodName}, {"content-type", "application/grpc"},
		} {
			harness.Must(t, encoder.WriteField(hpack.HeaderField{Name: header[0], Value: header[1], Sensitive: true}))
		}
		go func() { // writes fail once the server has closed the connection
			_, _ = io.WriteString(conn, http2.ClientPreface)
			framer := http2.NewFramer(conn, nil)
			err := framer.WriteSettings()
			for stream := uint32(1); stream < 2000 && err == nil; stream += 2 {
				_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: headers.Bytes(), EndHeaders: true})
				err = framer.WriteData(stream, false, binary.BigEndian.AppendUint32([]byte{0}, 15<<20))
				for i := 0; i < 60 && err == nil; i++ {
					err = framer.WriteData(stream, false, make([]byte, 16<<10))
				}
			}
		}()
		framer := http2.NewFramer(nil, conn)
		framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
		harness.Must(t, conn.SetReadDeadline(time.Now().Add(harness.Patience)))
		for {
			frame, err := framer.ReadFrame()
			harness.Must(t, err)
			if trailers, ok := frame.(*http2.MetaHeadersFrame); ok {
				if got := fmt.Sprint(trailers.Fields); !strings.Contains(got, readingLimit) {
					t.Errorf("got %s", got)
				}
				return
			}
		}
	})
}

func TestAProxyRefusedForOthersSubscriptionsRecoversByItself(t *testing.T) {
	underACap(t, func(s *capped) {
		conn, madeUp := dial(t, s.Server, nil), 0
		fill := func(ctx context.Context) {
			for _, count := range []int{5000, 100, 1} {
				var err error
				for err == nil {
					names := make([]string, count)
					for i := range names {
						names[i], madeUp = fmt.Sprint("made-up-", madeUp), madeUp+1
					}
					_, err = ask(ctx, conn, forEndpoints(names...))
				}
				expectExhausted(t, err, "MiB for streams and replies")
			}
		}
		ctx, hangUp := context.WithCancel(t.Context())
		fill(ctx)
		envoy := harness.LaunchEnvoy(t, harness.EnvoyOptions{XDS: []string{s.XDSAddr}})
		envoy.WaitLog("MiB for streams and replies")
		hangUp()
		envoy.WaitHosts("cart", nowhere)
		fill(t.Context()) // for another host to get past
	})
}
