package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/migration/importer"
	"github.com/rollcall-mesh/rollcall/internal/migration/importer/spring"
)

func newImportCommand() *cobra.Command {
	var options importer.Options
	var overrides []string
	var useVariables bool
	command := &cobra.Command{
		Use:   "import FILE...",
		Short: "Turn a Eureka server's or a caller's Spring configuration into Rollcall's",
		Long: "Import reads one application's application.yml or .properties files, and prints a config file.\n" +
			"Comments at its end list each key that was not carried over, with the reason. A FILE of - is YAML on standard input.",
		Example: "  rollcall import application.yml --profile prod > rollcall.yaml",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, paths []string) error {
			if options.Kind != "" && options.Kind != importer.Server && options.Kind != importer.Caller {
				return exitError{exitUsage, errors.New("--as must be server or caller")}
			}
			for _, override := range overrides {
				if !strings.Contains(override, "=") {
					return exitError{exitUsage, errors.New("--set takes NAME=VALUE")}
				}
			}
			options.Overrides = assignments(overrides)
			if useVariables {
				options.Variables = assignments(os.Environ())
			}
			return importFiles(command, paths, options)
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&options.Profiles, "profile", nil, "active Spring `profiles` (default: those that the files choose)")
	flags.Var(&options.Release, "spring-cloud", "the application's Spring Cloud release, such as Hoxton.SR12 or 2025.0.1 (default: go by the keys, and ask where it matters)")
	flags.StringArrayVar(&overrides, "set", nil, "give a placeholder or a key its value, as `NAME=VALUE`")
	flags.BoolVar(&useVariables, "env", false, "fill placeholders from this command's environment variables")
	flags.StringVar(&options.Kind, "as", "", "read the files as those of a `server|caller` (default: go by their keys)")
	flags.BoolVar(&options.RetryWrites, "retry-writes", false, "carry over retries of POST and other writes, for a caller that will no longer retry them itself")
	return command
}

func assignments(list []string) map[string]string {
	values := map[string]string{}
	for _, assignment := range list {
		name, value, _ := strings.Cut(assignment, "=")
		values[name] = value
	}
	return values
}

func importFiles(command *cobra.Command, paths []string, options importer.Options) error {
	var files []spring.File
	for _, path := range paths {
		if path == "-" {
			files = append(files, spring.File{Name: "standard input", Content: command.InOrStdin()})
			continue
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		files = append(files, spring.File{Name: path, Content: file})
	}
	result, err := importer.Import(files, options)
	if err != nil {
		return err
	}
	if _, err := command.OutOrStdout().Write(result.YAML); err != nil {
		return err
	}
	fmt.Fprintf(command.ErrOrStderr(), "Keys carried over: %d. Not carried over, and listed with the reason: %d.\n", result.Carried, result.Left)
	return nil
}
