package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rollcall-mesh/rollcall/internal/agent"
	"github.com/rollcall-mesh/rollcall/internal/sidecar"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
)

func newAgentCommand() *cobra.Command {
	var options agent.Options
	var servers []string
	var conn connection
	var withSidecar bool
	var beside sidecar.Options
	onlyWithSidecar := sidecarFlags(&beside)
	noInbound := onlyWithSidecar.Bool("no-inbound", false, "take no calls with mutual TLS, and only make them")
	command := &cobra.Command{
		Use:   "agent --app NAME --port PORT [flags] [-- COMMAND...]",
		Short: "Register a service that has no Eureka client",
		Long: `Register a service that has no Eureka client, and keep its status in step with its health.

Given a command, the agent runs it and exits with its code. On SIGTERM or Ctrl-C it
deregisters, lets requests drain, and only then stops the command.

With --sidecar it also runs Envoy, through which the command calls other services by name,
and which takes their calls with mutual TLS.`,
		Example: `  rollcall agent --app orders --port 8080 -- node server.js
  rollcall agent --sidecar --app checkout --port 8081 -- python3 checkout.py
  rollcall agent --app orders --port 8080 --health /health --server http://eureka-1:8761,http://eureka-2:8761`,
		Args: commandAfterDashes,
		RunE: func(command *cobra.Command, args []string) error {
			options.Command = args
			if withSidecar {
				if !*noInbound && !options.Secure {
					beside.Port, beside.ForAgent = uint16(options.Port), true
				} else if beside.InboundPort != 0 {
					return exitError{exitUsage, errors.New("--inbound-port cannot be combined with --no-inbound or --secure")}
				}
				return runAgent(command.Context(), options, &beside, servers, conn)
			}
			var misplaced error
			onlyWithSidecar.VisitAll(func(flag *pflag.Flag) {
				if flag.Changed {
					misplaced = exitError{exitUsage, fmt.Errorf("--%s needs --sidecar", flag.Name)}
				}
			})
			if misplaced != nil {
				return misplaced
			}
			return runAgent(command.Context(), options, nil, servers, conn)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.SetInterspersed(false) // so that a missing -- is reported, and not the command's first flag
	flags.StringVar(&options.App, "app", "", "the service's `name`")
	flags.IntVar(&options.Port, "port", 0, "the `port` that the service listens on")
	flags.StringArrayVar(&servers, "server", nil, "Rollcall or Eureka `URL`s, with commas or repeated (default: ROLLCALL_SERVER, or http://127.0.0.1:8761)")
	flags.StringVar(&options.Health, "health", "", "a path or `URL` that answers 2xx while the service is healthy (default: the port accepts connections)")
	flags.DurationVar(&options.HealthInterval, "health-interval", time.Second, "time between health checks; three failures in a row mean DOWN")
	flags.DurationVar(&options.HealthTimeout, "health-timeout", 2*time.Second, "time that one health check may take")
	flags.StringVar(&options.IP, "ip", "", "the `address` to register (default: this machine's, on its route to the server)")
	flags.StringVar(&options.HostName, "hostname", "", "the host `name` to register (default: the IP address)")
	flags.BoolVar(&options.Secure, "secure", false, "the port speaks TLS")
	flags.StringVar(&options.ID, "id", "", "the instance's `id` (default: machine:app:port)")
	flags.StringVar(&options.VIP, "vip", "", "the `names` that callers use, with commas (default: the app's)")
	flags.StringVar(&options.Zone, "zone", "", "the instance's `zone`")
	flags.StringArrayVar(&options.Metadata, "metadata", nil, "a `key=value` of instance metadata; repeat for more")
	flags.DurationVar(&options.Heartbeat, "heartbeat", 10*time.Second, "time between heartbeats")
	flags.DurationVar(&options.Lease, "lease", 0, "time from the last heartbeat to eviction (default: three heartbeats)")
	flags.DurationVar(&options.Drain, "drain", 5*time.Second, "time between deregistering and stopping the command")
	flags.DurationVar(&options.StopTimeout, "stop-timeout", 20*time.Second, "time between the command's SIGTERM and its SIGKILL")
	flags.BoolVar(&withSidecar, "sidecar", false, "also run Envoy, as rollcall sidecar does; the flags from here to --no-inbound are for that")
	flags.AddFlagSet(onlyWithSidecar)
	conn.addFlags(flags)
	cobra.CheckErr(errors.Join(command.MarkFlagRequired("app"), command.MarkFlagRequired("port")))
	return command
}

// runAgent runs a sidecar too, unless beside is nil.
func runAgent(ctx context.Context, options agent.Options, beside *sidecar.Options, servers []string, conn connection) error {
	if err := options.Validate(); err != nil {
		return exitError{exitUsage, err}
	}
	transport, err := conn.transport()
	if err != nil {
		return exitError{exitUsage, err}
	}
	log, err := newLogger(os.Stderr, "info", "auto")
	if err != nil {
		return err
	}
	a := agent.Agent{Options: options, Log: log.Named("agent")}
	if a.Servers, err = client.NewAll(serverURLs(servers...), transport); err != nil {
		return exitError{exitUsage, fmt.Errorf("--server: %w", err)}
	}

	if beside != nil {
		beside.App, beside.Zone = options.App, options.Zone
		if beside.Port != 0 {
			if a.IP == "" {
				a.IP, _ = agent.RouteTo(ctx, a.Servers) // with no route yet, the sidecar listens on every address
			}
			beside.IP, _ = netip.ParseAddr(a.IP)
		}
		if err := completeSidecar(beside, servers, conn, log); err != nil {
			return err
		}
	}

	stop := stopSignals(len(options.Command) > 0)
	if ctx.Err() != nil {
		return nil // the first signal has come already
	}
	if beside == nil {
		return exitWith(a.Run(nil, stop))
	}
	return exitWith(sidecar.Around(*beside, options.Command, stop, func(ready sidecar.Ready) (int, error) {
		a.InboundPort, a.HealthIPs = ready.InboundPort, ready.ForwardsTo
		return a.Run(ready.Env, stop)
	}))
}
