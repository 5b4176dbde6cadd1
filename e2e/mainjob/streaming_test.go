package mainjob

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/websocket"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// Envoy's default route timeout would cut each of these at 15 s.
const streamFor = 16 * time.Second

func TestStreamsOutliveTimeoutsAndUpdates(t *testing.T) {
	inMesh(t, func(t *testing.T, m mesh) {
		finish := make(chan struct{})
		backend := harness.NewBackend(t, "streams").Serve(streamHandler(finish))
		m.eureka.Register(harness.Instance{App: "streams", Addr: backend.Addr})
		m.envoy.WaitRoute("streams")

		socket := dialWebSocket(t, m.envoy.Addr, "ws://streams/socket")
		expectEcho(t, socket, "first")
		events := m.open(t, "/events")
		expectEvent(t, events, "first") // while the response is open, so nothing buffers it
		download := m.open(t, "/download")
		var downloaded []byte
		var downloadErr error
		var downloading sync.WaitGroup
		downloading.Go(func() { downloaded, downloadErr = io.ReadAll(download) })
		time.AfterFunc(streamFor, func() { close(finish) })

		other, _ := m.add(t, "other", "other")
		m.expectTraffic(t, "other", other)

		expectEvent(t, events, "last")
		expectEcho(t, socket, "last")
		downloading.Wait()
		if downloadErr != nil || !bytes.Equal(downloaded, bytes.Repeat(half, 2)) {
			t.Errorf("downloaded %d of %d bytes: %v", len(downloaded), 2*len(half), downloadErr)
		}
	})
}

// half is half of the download, and larger than Envoy's buffers.
var half = bytes.Repeat([]byte("0123456789abcdef"), 1<<18)

func streamHandler(finish <-chan struct{}) http.Handler {
	send := func(w http.ResponseWriter, r *http.Request, first, last []byte) {
		_, _ = w.Write(first) // the caller notices a failure
		w.(http.Flusher).Flush()
		select {
		case <-finish:
			_, _ = w.Write(last)
		case <-r.Context().Done():
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", func(http.ResponseWriter, *http.Request) {})
	mux.Handle("/socket", websocket.Handler(func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }))
	mux.HandleFunc("/events", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		send(w, r, []byte("data: first\n\n"), []byte("data: last\n\n"))
	})
	mux.HandleFunc("/download", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(2*len(half)))
		send(w, r, half, half)
	})
	return mux
}

func (m mesh) open(t *testing.T, path string) io.Reader {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+m.envoy.Addr+path, nil)
	harness.Must(t, err)
	request.Host = "streams"
	response, err := harness.NewClient(nil).Do(request)
	harness.Must(t, err)
	t.Cleanup(func() { response.Body.Close() })
	if response.StatusCode != http.StatusOK {
		t.Fatalf("GET %s: %s", path, response.Status)
	}
	return response.Body
}

func dialWebSocket(t *testing.T, proxy, url string) *websocket.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", proxy)
	harness.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	harness.Must(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	config, err := websocket.NewConfig(url, "http://127.0.0.1")
	harness.Must(t, err)
	socket, err := websocket.NewClient(config, conn)
	harness.Must(t, err)
	return socket
}

func expectEcho(t *testing.T, socket *websocket.Conn, text string) {
	t.Helper()
	var echo string
	harness.Must(t, websocket.Message.Send(socket, text))
	if err := websocket.Message.Receive(socket, &echo); err != nil || echo != text {
		t.Fatalf("the WebSocket echoed %q for %q: %v", echo, text, err)
	}
}

func expectEvent(t *testing.T, events io.Reader, data string) {
	t.Helper()
	want := fmt.Sprintf("data: %s\n\n", data)
	got := make([]byte, len(want))
	if _, err := io.ReadFull(events, got); err != nil || string(got) != want {
		t.Fatalf("read event %q, want %q: %v", got, want, err)
	}
}
