package auth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/test/bufconn"

	"github.com/rollcall-mesh/rollcall/internal/auth/access"
)

// inMemory serves on connections whose deadlines follow synctest's clock.
func inMemory(t *testing.T, handler http.HandlerFunc) *bufconn.Listener {
	server, _ := newGuard(t, onLoopback(access.Config{})).HTTPServer(handler, nil)
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	listener := bufconn.Listen(4 << 10)
	go func() { _ = server.Serve(lazyDeadlines{listener}) }()
	t.Cleanup(func() { server.Close() })
	return listener
}

func TestSlowRequestsAreCutOff(t *testing.T) {
	for sent, want := range map[string]time.Duration{
		"":                            headerTimeout,
		"GET / HTTP/1.1\r\nHost: a\r": headerTimeout,
		"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{": requestTimeout,
		"GET / HTTP/1.1\r\nHost: a\r\n\r\n":                        idleTimeout,
	} {
		synctest.Test(t, func(t *testing.T) {
			conn, err := inMemory(t, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body) }).Dial()
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			start := time.Now()
			fmt.Fprint(conn, sent)
			_, _ = io.ReadAll(conn)
			if took := time.Since(start); took < want || took > want+headerTimeout {
				t.Errorf("%q: closed after %v, want %v", sent, took, want)
			}
			time.Sleep(time.Second) // net/http lingers after an unread body
		})
	}
}

// inBothProtocols gives check the body of a reply from handler.
func inBothProtocols(t *testing.T, handler http.HandlerFunc, check func(*testing.T, io.Reader)) {
	for _, h2 := range []bool{false, true} {
		t.Run(fmt.Sprint("h2=", h2), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				listener := inMemory(t, handler)
				transport := &http.Transport{
					Protocols:   new(http.Protocols),
					HTTP2:       &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10},
					DialContext: func(context.Context, string, string) (net.Conn, error) { return listener.Dial() },
				}
				transport.Protocols.SetHTTP1(!h2)
				transport.Protocols.SetUnencryptedHTTP2(h2)
				defer transport.CloseIdleConnections()
				response, err := (&http.Client{Transport: transport}).Get("http://localhost/")
				if err != nil {
					t.Fatal(err)
				}
				defer response.Body.Close()
				check(t, response.Body)
			})
		})
	}
}

func TestAnEventStreamOutlivesEveryTimeout(t *testing.T) {
	inBothProtocols(t, func(w http.ResponseWriter, r *http.Request) {
		for range 3 {
			fmt.Fprint(w, "event ")
			w.(http.Flusher).Flush()
			select {
			case <-time.After(time.Hour):
			case <-r.Context().Done():
				return
			}
		}
	}, func(t *testing.T, body io.Reader) {
		if got, err := io.ReadAll(body); string(got) != "event event event " || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestALargeReplyWaitsForASlowReaderButNotAStalledOne(t *testing.T) {
	const size = 16 * writeChunk
	large := func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, size)) }
	inBothProtocols(t, large, func(t *testing.T, body io.Reader) {
		for range size / writeChunk {
			time.Sleep(writeTimeout / 3)
			if _, err := io.CopyN(io.Discard, body, writeChunk); err != nil {
				t.Fatal(err)
			}
		}
	})
	inBothProtocols(t, large, func(t *testing.T, body io.Reader) {
		time.Sleep(writeTimeout + time.Second)
		if n, err := io.Copy(io.Discard, body); err == nil {
			t.Errorf("a stalled reader was kept, and got %d bytes", n)
		}
	})
}

func TestAConnectionEndsOnceItsCertificateHasExpired(t *testing.T) {
	g := newGuard(t, onLoopback(access.Config{}))
	for left, want := range map[time.Duration]string{time.Hour: "", -time.Second: "close"} {
		r := newRequest(http.MethodGet, local, "")
		r.TLS = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{{NotAfter: time.Now().Add(left)}}}
		if w := serve(g, Read, r); w.Code != http.StatusOK || w.Header().Get("Connection") != want {
			t.Errorf("with %v left: got %d and %v", left, w.Code, w.Header())
		}
	}
}

func TestStalledRepliesAreBoundedAndASharedOneCountsOnce(t *testing.T) {
	g := newGuard(t, onLoopback(access.Config{}))
	g.memory = newMemoryPools(120 << 20) // 40 MiB for replies
	shared := make([]byte, 16<<20)       // more than the kernel takes
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server, listener := g.HTTPServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/shared" {
			_, _ = w.Write(shared)
		} else {
			_, _ = w.Write(make([]byte, len(shared)))
		}
	}), listener)
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	var got []int
	for _, path := range []string{"/shared", "/shared", "/shared", "/own", "/own", "/shared"} {
		response, err := new(http.Transport).RoundTrip(&http.Request{URL: &url.URL{Scheme: "http", Host: listener.Addr().String(), Path: path}, Header: http.Header{}})
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		got = append(got, response.StatusCode)
	}
	if want := "[200 200 200 200 503 200]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
