package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/identity/keeper"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/wait"
)

func addSuppliedFlags(flags *pflag.FlagSet, files *keeper.SuppliedFiles) {
	flags.StringVar(&files.Cert, "identity-cert", "", "a certificate `file` that SPIRE, Vault or the like keeps current, in place of one from Rollcall")
	flags.StringVar(&files.Key, "identity-key", "", "the key `file` for --identity-cert")
	flags.StringVar(&files.Roots, "identity-roots", "", "the `file` with the roots to trust, for --identity-cert")
}

func newKeepCommand() *cobra.Command {
	var options keeper.Options
	var dir string
	var reread time.Duration
	var servers []string
	var conn connection
	command := &cobra.Command{
		Use:   "keep --app NAME --dir DIR",
		Short: "Keep a key, a certificate and the roots in files, for proxyless gRPC or an Envoy of your own",
		Long: `Keep writes key.pem, cert.pem and roots.pem to DIR/current, and renews them until it is stopped.
It is what rollcall sidecar does for its own Envoy.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if dir == "" {
				return exitError{exitUsage, errors.New("--dir must be a directory")}
			}
			transport, err := conn.transport()
			if err == nil {
				options.Servers, err = jsonapi.NewServers(serverURLs(servers...), transport)
			}
			if err != nil {
				return exitError{exitUsage, err}
			}
			if options.Log, err = newLogger(os.Stderr, "info", "auto"); err != nil {
				return err
			}
			options.App = strings.TrimSpace(options.App)
			options.Loaded = func(ctx context.Context) error {
				wait.For(ctx, reread)
				return ctx.Err()
			}
			return keepIdentity(command.Context(), options, dir)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&options.App, "app", "", "the `name` of the app that the certificate is for")
	flags.StringVar(&dir, "dir", "", "the `directory` for the files")
	flags.StringArrayVar(&servers, "server", nil, "Rollcall's `URL`s, with commas or repeated (default: ROLLCALL_SERVER, or http://127.0.0.1:8761)")
	flags.DurationVar(&reread, "reread", 12*time.Second, "how long the programs take to notice new files; each step of a rotation waits this long")
	addSuppliedFlags(flags, &options.Supplied)
	conn.addFlags(flags)
	command.MarkFlagsRequiredTogether("identity-cert", "identity-key", "identity-roots")
	cobra.CheckErr(errors.Join(command.MarkFlagRequired("app"), command.MarkFlagRequired("dir")))
	return command
}

func keepIdentity(ctx context.Context, options keeper.Options, dir string) (err error) {
	if options.Directory, err = keeper.OpenDirectory(dir); err != nil {
		return fmt.Errorf("--dir: %w", err)
	}
	defer options.Directory.Close()
	options.Name = fmt.Sprintf("%s:%.200s", keeper.HostName(), options.Directory.Path)
	k := keeper.New(options)
	if err := k.Start(ctx); ctx.Err() != nil {
		return nil
	} else if err != nil {
		return asExit(fmt.Errorf("no certificate for %s: %w", options.App, err))
	}
	options.Log.Info("the identity is ready", zap.String("in", options.Directory.Path))
	k.Run(ctx)
	return nil
}
