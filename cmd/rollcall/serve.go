package main

import (
	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/cmd/rollcall/config"
	"github.com/rollcall-mesh/rollcall/cmd/rollcall/node"
)

func init() { addCommand(newServeCommand()) }

func newServeCommand() *cobra.Command {
	var sources config.Sources
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the Eureka and xDS servers",
		Long: "Serve runs until it is interrupted. Each flag is also a variable (--eureka-addr is ROLLCALL_EUREKA_ADDR)\n" +
			"and a key of the config file. Flags beat variables, which beat the file.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			loader, err := sources.Load()
			if err != nil {
				return err
			}
			log, err := newLogger(loader.Current().LogLevel, loader.Current().LogFormat)
			if err != nil {
				return err
			}
			return node.Run(command.Context(), loader, version, log)
		},
	}
	command.Flags().SortFlags = false
	sources.AddConfigFlag(command.Flags())
	sources.AddSettingFlags(command.Flags())
	return command
}
