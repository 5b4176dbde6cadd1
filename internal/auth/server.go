package auth

import (
	"cmp"
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"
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
		Handler:           withWriteDeadlines(handler),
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

func (g *Guard) limit(port *port, listener net.Listener, refusal string) net.Listener {
	return newLimitedListener(listener, cmp.Or(g.opts.MaxConnections, defaultMaxConnections()), refusal,
		g.sampled.With(zap.String("port", port.name)))
}

// withWriteDeadlines stands in for http.Server.WriteTimeout, which would cut off event streams and large replies.
func withWriteDeadlines(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		paced := &pacedWriter{w, *http.NewResponseController(w)}
		next.ServeHTTP(paced, r)
		paced.deadline(time.Now().Add(writeTimeout)) // for what is still buffered
	})
}

// pacedWriter has a deadline only while it writes, since in HTTP/2 one that passes resets even an idle stream.
type pacedWriter struct {
	http.ResponseWriter
	control http.ResponseController
}

func (w *pacedWriter) deadline(at time.Time) {
	_ = w.control.SetWriteDeadline(at) // fails only on a closed connection, as the write then does
}

func (w *pacedWriter) Write(data []byte) (written int, err error) {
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
	return w.control.Flush()
}

func (w *pacedWriter) Flush() { _ = w.FlushError() } // the next Write fails too

func (w *pacedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
