package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/agent"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
)

func init() { addCommand(newAgentCommand()) }

func newAgentCommand() *cobra.Command {
	var options agent.Options
	var servers []string
	var conn connection
	command := &cobra.Command{
		Use:   "agent --app NAME --port PORT [flags] [-- COMMAND...]",
		Short: "Register a service that has no Eureka client",
		Long: `Register a service that has no Eureka client, and keep its status in step with its health.

Given a command, the agent runs it and exits with its code. On SIGTERM or Ctrl-C it
deregisters, lets requests drain, and only then stops the command.`,
		Example: `  rollcall agent --app orders --port 8080 -- node server.js
  rollcall agent --app orders --port 8080 --health /health --server http://eureka-1:8761,http://eureka-2:8761`,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) > 0 && command.ArgsLenAtDash() != 0 {
				return errors.New("the service's command goes after --")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			options.Command = args
			return runAgent(command.Context(), options, servers, conn)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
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
	conn.addFlags(flags)
	cobra.CheckErr(errors.Join(command.MarkFlagRequired("app"), command.MarkFlagRequired("port")))
	return command
}

func runAgent(ctx context.Context, options agent.Options, servers []string, conn connection) error {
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

	// Taking every signal keeps a second one from ending the agent before its command.
	stop := make(chan os.Signal, 3)
	signal.Notify(stop, os.Interrupt, syscall.SIGTERM)
	if len(options.Command) == 0 && !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(stop, syscall.SIGHUP) // there is no command to pass it to
	}
	surviveClosedLog()
	if ctx.Err() != nil {
		return nil // the first signal has come already
	}
	code, err := a.Run(stop)
	if err != nil || code == 0 {
		return err
	}
	return exitError{code: code}
}
