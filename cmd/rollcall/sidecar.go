package main

import (
	"fmt"
	"net/netip"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/sidecar"
	"github.com/rollcall-mesh/rollcall/registry/eureka/serviceurl"
)

func newSidecarCommand() *cobra.Command {
	var options sidecar.Options
	var servers []string
	var conn connection
	command := &cobra.Command{
		Use:   "sidecar --app NAME [flags] [-- COMMAND...]",
		Short: "Run Envoy beside a program, so that it can call services by name",
		Long: `Run Envoy as an HTTP proxy through which http://orders/ reaches the service named orders.

Given a command, the sidecar starts it once Envoy is ready, with the proxy variables set, passes
on signals and exits with its code. Envoy is restarted if it fails, and is stopped last.
With --port it also takes calls with mutual TLS, and passes them to the program.
To register the program as a service too, use rollcall agent --sidecar.`,
		Example: `  rollcall sidecar --app shell -- curl http://orders/items
  rollcall sidecar --app checkout --server http://rollcall-1:8761,http://rollcall-2:8761 -- java -jar checkout.jar`,
		Args: commandAfterDashes,
		RunE: func(command *cobra.Command, args []string) error {
			log, err := newLogger(os.Stderr, "info", "auto")
			if err != nil {
				return err
			}
			if err := completeSidecar(&options, servers, conn, log); err != nil {
				return err
			}
			stop := stopSignals(len(args) > 0)
			if err := command.Context().Err(); err != nil {
				return err // the first signal has come already
			}
			return exitWith(sidecar.Run(options, args, stop))
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.SetInterspersed(false) // so that a missing -- is reported, and not the command's first flag
	flags.StringVar(&options.App, "app", "", "the calling program's `name`, which is also its entry under sidecars in the policy")
	flags.StringArrayVar(&servers, "server", nil, "Rollcall's `URL`s, with commas or repeated (default: ROLLCALL_SERVER, or http://127.0.0.1:8761)")
	flags.StringVar(&options.Zone, "zone", "", "the `zone` whose instances are preferred")
	flags.Uint16Var(&options.Port, "port", 0, "the program's own `port`, to which calls that arrive with mutual TLS are passed")
	flags.TextVar(&options.IP, "ip", netip.Addr{}, "the `address` under which the program registers (default: any of this host's)")
	flags.AddFlagSet(sidecarFlags(&options))
	conn.addFlags(flags)
	cobra.CheckErr(command.MarkFlagRequired("app"))
	return command
}

// sidecarFlags are those that the agent takes too.
func sidecarFlags(options *sidecar.Options) *pflag.FlagSet {
	flags := pflag.NewFlagSet("sidecar", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.StringSliceVar(&options.XDSAddrs, "xds-addr", nil, "the xDS `host:port` of each server (default: port 18000 on the hosts of --server)")
	flags.TextVar(&options.Listen, "listen", netip.AddrPort{}, "the proxy's `IP:port` (default: 127.0.0.1:15001 or, given a command, the next free port)")
	flags.Uint16Var(&options.AdminPort, "admin-port", 0, "Envoy's admin `port`, always on loopback (default: 9901, or the next free port)")
	flags.StringVar(&options.Envoy, "envoy", "", "the Envoy `program` (default: envoy on the PATH)")
	flags.BoolVar(&options.OnDemand, "on-demand", true, "hold only the services that the program calls; --on-demand=false holds all")
	flags.StringSliceVar(&options.Views, "views", nil, "the `names` of the only Eureka views whose ports the sidecar opens, or none (default: all, for a host's first sidecar)")
	flags.Uint16Var(&options.InboundPort, "inbound-port", 0, "the `port` that takes mutual TLS (default: a free one from 17000 up)")
	flags.StringVar(&options.IdentityDir, "identity-dir", "", "the `directory` for the key and the certificate (default: a temporary one)")
	addSuppliedFlags(flags, &options.Supplied)
	return flags
}

// completeSidecar adds the flags that a sidecar shares with the agent's registration, and checks the whole.
func completeSidecar(options *sidecar.Options, servers []string, conn connection, log *zap.Logger) (err error) {
	options.CA, options.Cert, options.Key, options.Token = conn.ca, conn.cert, conn.key, conn.token
	options.Log, options.IP = log.Named("sidecar"), options.IP.Unmap()
	if options.Transport, err = conn.transport(); err != nil { // its errors name the flag, where Envoy's would not
		return exitError{exitUsage, err}
	}
	if options.Servers, err = serviceurl.ParseAll(serverURLs(servers...)); err != nil {
		return exitError{exitUsage, fmt.Errorf("--server: %w", err)}
	}
	if err := options.Validate(); err != nil {
		return exitError{exitUsage, err}
	}
	return nil
}
