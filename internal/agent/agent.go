// Package agent registers a service that has no Eureka client of its own, and
// can run that service as its child.
package agent

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/url"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/child"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
)

// Agent keeps one instance's registration in step with its health.
type Agent struct {
	Options
	Servers []*client.Client
	Log     *zap.Logger
}

// Run returns once the instance is deregistered and the command has ended. The
// first signal on stop begins that, and each further one cuts a wait short. The
// command's variables include env, and the exit code is its own.
func (a Agent) Run(env []string, stop <-chan os.Signal) (exitCode int, err error) {
	var service *child.Process
	var exited <-chan struct{}
	if len(a.Command) > 0 {
		if service, err = (child.Command{Args: a.Command, Env: env}).Start(); err != nil {
			return 0, err
		}
		exited = service.Exited()
	}

	running, ended := context.WithCancel(context.Background())
	defer ended()
	ctx, cancel := context.WithCancel(running)
	go func() {
		select {
		case signal := <-stop:
			a.Log.Info("shutting down", zap.Stringer("signal", signal))
		case <-exited:
			a.Log.Info("the command has ended", zap.Int("code", service.ExitCode()))
		case <-ctx.Done():
		}
		cancel()
	}()
	wasUp, err := a.stayRegistered(ctx, running)
	cancel()

	if wasUp {
		a.drain(stop, exited)
	}
	if service != nil {
		exitCode = service.Stop(a.StopTimeout, stop, a.Log)
	}
	return exitCode, err
}

// stayRegistered deregisters when ctx ends, trying for as long as the agent is
// running, and reports whether callers may have been told of the instance.
func (a Agent) stayRegistered(ctx, running context.Context) (wasUp bool, err error) {
	ip := a.IP
	for warned := false; ip == ""; warned = true {
		if ip, err = RouteTo(ctx, a.Servers); err == nil {
			break
		}
		if !warned {
			a.Log.Warn("no server has a route, so the address to register is unknown; still trying", zap.Error(err))
		}
		if !wait.For(ctx, time.Second) {
			return false, nil
		}
	}
	l := &lease{instance: a.instance(ip), servers: a.Servers, log: a.Log}
	if err := l.keep(ctx, a.health(ip).watch(ctx, a.Log)); err != nil {
		return false, err
	}
	l.cancel(running)
	return l.wasUp, nil
}

// RouteTo returns this machine's address on its route to a server. Connecting a
// UDP socket picks the route and sends nothing.
func RouteTo(ctx context.Context, servers []*client.Client) (string, error) {
	var errs []error
	for _, server := range servers {
		target, err := url.Parse(server.String())
		if err != nil {
			return "", err
		}
		// Most services listen on IPv4, which a name such as localhost may list second.
		for _, network := range []string{"udp4", "udp6"} {
			conn, err := new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), "80")))
			if err == nil {
				return conn.LocalAddr().(*net.UDPAddr).IP.String(), conn.Close()
			}
			errs = append(errs, err)
		}
	}
	return "", errors.Join(errs...)
}

// drain gives callers time to learn that the instance has gone and to finish
// their requests.
func (a Agent) drain(hurry <-chan os.Signal, exited <-chan struct{}) {
	a.Log.Info("draining", zap.Duration("for", a.Drain))
	select {
	case <-time.After(a.Drain):
	case <-hurry:
	case <-exited:
	}
}
