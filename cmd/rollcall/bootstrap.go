package main

import (
	"fmt"
	"net/netip"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rollcall-mesh/rollcall/snapshot/bootstrap"
)

func newBootstrapCommand() *cobra.Command {
	var options bootstrap.Options
	command := &cobra.Command{
		Use:   "bootstrap",
		Short: "Print the bootstrap file for an Envoy or a proxyless gRPC client",
		Long: "Bootstrap prints YAML for `envoy -c`, or with --role proxyless, JSON for $GRPC_XDS_BOOTSTRAP.\n" +
			"Files that it names are read on the machine that runs Envoy or the client.",
		Example: "  rollcall bootstrap --name checkout --zone eu-1a --xds-addr rollcall-1:18000,rollcall-2:18000 > envoy.yaml\n" +
			"  rollcall bootstrap --role gateway --name edge --listen 0.0.0.0:8443 > envoy.yaml\n" +
			"  rollcall bootstrap --role proxyless > grpc.json",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			text, err := bootstrap.Render(options)
			if err != nil {
				return exitError{exitUsage, err}
			}
			_, err = command.OutOrStdout().Write(text)
			return err
		},
	}
	flags := command.Flags()
	addNodeFlags(flags, &options)
	flags.StringVar(&options.ID, "id", "", "this node's name in the dashboard and the logs (default: --name)")
	flags.StringSliceVar(&options.Servers, "xds-addr", []string{bootstrap.DefaultServer}, "the xDS address of each Rollcall server, as host:port")
	flags.StringVar(&options.CAFile, "ca", "", "connect over TLS, and trust servers signed by the CA in this file")
	flags.StringVar(&options.CertFile, "cert", "", "client certificate file")
	flags.StringVar(&options.KeyFile, "key", "", "key file for --cert; gRPC for Go needs both in one directory")
	flags.StringVar(&options.TokenEnv, "token-env", "", "the environment variable in which Envoy will find its bearer token")
	flags.Uint16Var(&options.AdminPort, "admin-port", 0, fmt.Sprintf("Envoy's admin port, always on loopback (default %d)", bootstrap.DefaultAdminPort))
	flags.BoolVar(&options.StateOfTheWorld, "state-of-the-world", false, "use state-of-the-world xDS instead of delta")
	return command
}

// addNodeFlags adds the flags that decide what a node receives.
func addNodeFlags(flags *pflag.FlagSet, options *bootstrap.Options) {
	flags.StringVar(&options.Role, "role", "sidecar", "sidecar, gateway, proxyless (gRPC with no Envoy) or eds-only")
	flags.StringVar(&options.Name, "name", "", "the node's entry under sidecars or gateways in the policy (default: the role)")
	flags.StringVar(&options.Zone, "zone", "", "the zone whose instances the node prefers")
	flags.TextVar(&options.Listen, "listen", netip.AddrPort{}, "the `IP:port` that Envoy listens on (default 127.0.0.1:15001, or 127.0.0.1:8080 for a gateway)")
	flags.StringSliceVar(&options.Services, "services", nil, "the only services that the node gets (default: all)")
	flags.BoolVar(&options.OnDemand, "on-demand", false, "fetch each service on first use")
	flags.StringSliceVar(&options.Views, "views", nil, "the only Eureka views whose ports a sidecar opens (default: all)")
	flags.StringVar(&options.IdentityDir, "identity-dir", "", "call by mutual TLS, with the certificate that \"rollcall identity keep\" writes to this directory")
	flags.TextVar(&options.InboundListen, "inbound-listen", netip.AddrPort{}, "the `IP:port` on which a sidecar takes mutual TLS for the app that --name names")
	flags.TextVar(&options.InboundApp, "inbound-app", netip.AddrPort{}, "the `IP:port` of the application that --inbound-listen leads to")
}
