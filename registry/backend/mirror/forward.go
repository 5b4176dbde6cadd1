package mirror

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

// writeTimeout leaves a Eureka client, which waits 8 s, time for a second server.
const writeTimeout = 3 * time.Second

var (
	errUnreachable = &eureka.Refusal{Status: http.StatusBadGateway, Message: "the mirrored server did not take the write"}
	errPath        = errors.New("a mirror cannot pass on a write whose app or id holds a semicolon, a backslash or a dot segment")
	errKept        = errors.New("the instance has vanished from the mirrored server, and only this mirror keeps it: evict it, or wait until it registers again")
)

// Forward is a eureka.Delegate that passes a write to the mirrored server, and its answer back.
func (m *Mirror) Forward(w http.ResponseWriter, r *http.Request, path string, origin registry.Origin) error {
	segments, err := plainSegments(path)
	if err != nil {
		return err
	}
	body, err := eureka.ReadBody(r, codec.MaxBody)
	if err != nil {
		return err
	}
	if r.Method == http.MethodPost {
		sent, err := codec.DecodeInstance(body, r.Header.Get("Content-Type"))
		if err != nil {
			return err
		}
		m.passed.noteRegistration(sent.Instance.Key, origin.Addr)
	} else if r.Method == http.MethodDelete && len(segments) == 3 {
		m.follower.DropKept(registry.NewKey(segments[1], segments[2]), origin)
	}
	err = m.onAnyServer(r.Context(), func(ctx context.Context, server *client.Client) error {
		response, err := server.Relay(ctx, r, path, body)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		// A refusal of the mirror's credentials is no fault of the caller's.
		code := response.StatusCode
		if code >= http.StatusInternalServerError || code == http.StatusUnauthorized || code == http.StatusForbidden || code/100 == 3 {
			return &client.StatusError{Code: code}
		}
		if code == http.StatusOK {
			m.noteForwarded(r, segments)
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.WriteHeader(code)
		if code != http.StatusNotFound { // Jersey clients need an empty 404
			_, _ = io.Copy(w, io.LimitReader(response.Body, codec.MaxBody)) // the status has been sent
		}
		return nil
	})
	if err != nil {
		m.sampled.Warn(errUnreachable.Message, zap.Error(err))
		return errUnreachable
	}
	return nil
}

// plainSegments refuses a path that a servlet container would read as another than the one that was authorized.
func plainSegments(path string) ([]string, error) {
	plain, err := url.PathUnescape(path)
	if err != nil || strings.ContainsAny(path, `;\`) || strings.Contains(plain, `\`) ||
		strings.Contains(plain+"/", "/../") || strings.Contains(plain+"/", "/./") {
		return nil, errPath
	}
	return strings.Split(strings.Trim(plain, "/"), "/"), nil
}

// noteForwarded remembers a write of an operator's status that the server has taken.
func (m *Mirror) noteForwarded(r *http.Request, segments []string) {
	if len(segments) != 4 || segments[3] != "status" {
		return
	}
	status, known := registry.ParseStatus(r.URL.Query().Get("value"))
	if r.Method == http.MethodDelete || !known || status == registry.Unknown {
		status = ""
	}
	m.passed.noteOverride(registry.NewKey(segments[1], segments[2]), status)
}

// SetOverride passes an operator's status to the mirrored server, or with an empty one its removal.
func (m *Mirror) SetOverride(ctx context.Context, key registry.Key, status registry.Status, _ registry.Origin) error {
	err := m.operate(ctx, key, func(ctx context.Context, server *client.Client) error {
		if status == "" {
			return server.RemoveOverride(ctx, key)
		}
		return server.SetOverride(ctx, key, status)
	})
	if err == nil {
		m.passed.noteOverride(key, status)
	}
	return err
}

// RemoveOverride passes the removal of an operator's status to the mirrored server.
func (m *Mirror) RemoveOverride(ctx context.Context, key registry.Key, origin registry.Origin) error {
	return m.SetOverride(ctx, key, "", origin)
}

// Cancel ends a lease on the mirrored server, or stops keeping an instance that has vanished from it.
func (m *Mirror) Cancel(ctx context.Context, key registry.Key, origin registry.Origin) error {
	if m.follower.DropKept(key, origin) {
		return nil
	}
	return m.operate(ctx, key, func(ctx context.Context, server *client.Client) error { return server.Cancel(ctx, key) })
}

func (m *Mirror) operate(ctx context.Context, key registry.Key, write func(context.Context, *client.Client) error) error {
	err := m.onAnyServer(ctx, write)
	m.follower.Wake()
	if errors.Is(err, registry.ErrNotFound) && m.follower.Keeps(key) {
		return errKept
	}
	return err
}

// onAnyServer starts with the server being followed, so that the write shows soonest.
func (m *Mirror) onAnyServer(ctx context.Context, write func(context.Context, *client.Client) error) (err error) {
	first := m.follower.Status().Current
	for i := range m.opts.Servers {
		attempt, cancel := context.WithTimeout(ctx, writeTimeout)
		err = write(attempt, m.opts.Servers[(first+i)%len(m.opts.Servers)])
		cancel()
		if err == nil || errors.Is(err, registry.ErrNotFound) {
			break
		}
	}
	return err
}
