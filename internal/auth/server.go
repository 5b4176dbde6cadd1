package auth

import (
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/quota"
	"github.com/rollcall-mesh/rollcall/internal/refusal"
)

const (
	// headerTimeout also bounds the TLS handshake.
	headerTimeout  = 10 * time.Second
	requestTimeout = 30 * time.Second
	// idleTimeout outlasts heartbeat intervals and load balancers' own idle limits, so that the other end closes first.
	idleTimeout    = 11 * time.Minute
	maxHeaderBytes = 64 << 10
	// A reply may take any time, so long as each writeChunk of it is taken within writeTimeout.
	writeTimeout = 30 * time.Second
	writeChunk   = 256 << 10
)

// HTTPServer returns the Eureka port's server, and the listener to pass to its Serve, with TLS and the limits on slow
// and excess connections. It checks no caller: wrap each route in Require or Authenticate.
func (g *Guard) HTTPServer(handler http.Handler, listener net.Listener) (*http.Server, net.Listener) {
	errorLog, _ := zap.NewStdLogAt(g.sampled, zap.WarnLevel) // fails only for an unknown level
	server := &http.Server{
		Handler:           g.limitRequests(handler),
		ConnState:         meterHeaders,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout, // net/http lifts it once the body is read, so event streams outlive it
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		HTTP2:             &http.HTTP2Config{WriteByteTimeout: writeTimeout},
		ErrorLog:          errorLog,
	}
	config := g.eureka.tlsConfig("h2", "http/1.1")
	if config == nil {
		return server, lazyDeadlines{g.limit(g.eureka, listener, tooManyConnections)}
	}
	return server, tls.NewListener(lazyDeadlines{g.limit(g.eureka, listener, "")}, config)
}

const tooManyConnections = "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nRetry-After: 1\r\n" +
	"Content-Type: text/plain\r\n\r\nthe server has as many connections as max-connections allows\n"

// limitRequests bounds the memory that a request holds, and the time for which its reply may stall.
func (g *Guard) limitRequests(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		paced := &pacedWriter{ResponseWriter: w, request: r, replies: &g.replies}
		defer func() {
			paced.reserved.Release()
			paced.deadline(time.Now().Add(writeTimeout)) // for what is still buffered
		}()
		if r.ContentLength != 0 || r.ProtoMajor > 1 {
			claim, err := claimInput(r)
			defer claim.Release()
			if err != nil {
				refusal.Busy(err).Answer(paced)
				return
			}
			r = r.WithContext(quota.With(r.Context(), claim))
		}
		next.ServeHTTP(paced, r)
	})
}

// pacedWriter stands in for http.Server.WriteTimeout, which would cut off event streams and large replies.
// It has a deadline only while it writes, since in HTTP/2 one that passes resets even an idle stream.
type pacedWriter struct {
	http.ResponseWriter
	request  *http.Request
	replies  *largeReplies
	reserved *quota.Claim
	started  bool
	refused  error
}

func (w *pacedWriter) WriteHeader(status int) {
	w.started = true
	w.ResponseWriter.WriteHeader(status)
}

// refuse answers in the handler's place. A reply that has begun can only be broken off.
func (w *pacedWriter) refuse(err error) error {
	if w.started {
		panic(http.ErrAbortHandler)
	}
	w.Header().Del("Content-Encoding")
	refusal.Busy(err).Answer(w)
	w.refused = err
	return err
}

func (w *pacedWriter) deadline(at time.Time) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(at) // fails only on a closed connection, as the write then does
}

func (w *pacedWriter) Write(data []byte) (written int, err error) {
	if w.refused != nil {
		return 0, w.refused
	}
	if len(data) > smallReply {
		release, err := w.replies.claim(w.request, data)
		if err != nil {
			return 0, w.refuse(err)
		}
		defer release()
	}
	w.started = true
	defer w.deadline(time.Time{})
	for {
		w.deadline(time.Now().Add(writeTimeout))
		n, err := w.ResponseWriter.Write(data[written:min(len(data), written+writeChunk)])
		if written += n; err != nil || written == len(data) {
			return written, err
		}
	}
}

// FlushError is what http.ResponseController calls.
func (w *pacedWriter) FlushError() error {
	defer w.deadline(time.Time{})
	w.deadline(time.Now().Add(writeTimeout))
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *pacedWriter) Flush() { _ = w.FlushError() } // the next Write fails too

func (w *pacedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
