package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/config"
)

func newCheckCommand() *cobra.Command {
	var sources config.Sources
	command := &cobra.Command{
		Use:   "check [FILE|DIR]...",
		Short: "Validate a config file, a policy file or a policy directory",
		Long: "Check reads configuration as serve does, and prints each mistake with its file, line and field.\n" +
			"A config file is checked together with its policy directory. The exit code is 1 if anything is wrong.",
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 || command.Flags().Changed("config") || command.Flags().Changed("policy-dir") {
				if err := check(command, sources); err != nil || len(args) == 0 {
					return err
				}
			}
			var errs []error
			for _, path := range args {
				errs = append(errs, check(command, sourcesAt(path)))
			}
			return errors.Join(errs...)
		},
	}
	sources.AddConfigFlag(command.Flags())
	sources.AddSettingFlags(command.Flags(), "policy-dir")
	return command
}

func sourcesAt(path string) config.Sources {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return config.PolicyDirSources(path)
	}
	return config.Sources{Path: path}
}

func check(command *cobra.Command, sources config.Sources) error {
	loader, err := sources.Load()
	if err != nil {
		return err
	}
	if sources.Path == "" && loader.Current().PolicyDir == "" {
		return exitError{exitUsage, errors.New("name a file or a directory to check")}
	}
	for _, path := range loader.Current().Paths() {
		fmt.Fprintf(command.OutOrStdout(), "%s: ok\n", path)
	}
	return nil
}
