package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
)

// failuresToDown keeps one slow answer or a pause for garbage collection from
// taking an instance out of service.
const failuresToDown = 3

// health says how a service is checked.
type health struct {
	check    func(context.Context) error
	interval time.Duration
	timeout  time.Duration
}

// connects returns a check that passes while addr accepts connections.
func connects(addr string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

// answers returns a check that passes while a GET of url gets a 2xx.
func answers(url string) func(context.Context) error {
	client := &http.Client{
		Transport: &http.Transport{}, // unlike the default, it ignores http_proxy
		// A redirect is usually to a login page, which says nothing about health.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		// An old connection can outlive a service's ability to accept new ones.
		request.Close = true
		response, err := client.Do(request)
		if err != nil {
			return errors.Unwrap(err) // without the URL, whose query may hold a secret
		}
		defer response.Body.Close()
		if response.StatusCode/100 != 2 {
			return fmt.Errorf("the health URL answered %s", response.Status)
		}
		return nil
	}
}

// firstListening returns a check that goes on to the next only after a refused connection, as a sidecar does.
func firstListening(checks []func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) (err error) {
		for _, check := range checks {
			if err = check(ctx); !errors.Is(err, syscall.ECONNREFUSED) {
				break
			}
		}
		return err
	}
}

// watch sends the first status and each change. A service is STARTING until its
// first pass. The channel holds only the newest, so a slow registry delays no check.
func (h health) watch(ctx context.Context, log *zap.Logger) <-chan registry.Status {
	statuses := make(chan registry.Status, 1)
	go func() {
		var status registry.Status
		failures := 0
		for tick := time.Tick(h.interval); ; {
			err := h.checkOnce(ctx)
			if ctx.Err() != nil {
				return
			}
			if failures++; err == nil {
				failures = 0
			}
			if next := nextStatus(status, failures); next != status {
				status = next
				log.Info("the service is "+string(status), zap.NamedError("reason", err))
				wait.Replace(statuses, status)
			}
			select {
			case <-ctx.Done():
				return
			case <-tick:
			}
		}
	}()
	return statuses
}

func (h health) checkOnce(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, h.timeout)
	defer cancel()
	return h.check(ctx)
}

// nextStatus gives the status after a check, from the failures in a row so far.
func nextStatus(status registry.Status, failures int) registry.Status {
	switch {
	case failures == 0:
		return registry.Up
	case status == "":
		return registry.Starting
	case status == registry.Up && failures >= failuresToDown:
		return registry.Down
	default:
		return status
	}
}
