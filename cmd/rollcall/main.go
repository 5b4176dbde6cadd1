// Rollcall is a Eureka server and an xDS control plane in one binary.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// Exit codes that every command shares.
const (
	exitFailure = 1
	exitUsage   = 2
)

// exitError ends the program with a particular code. A nil err prints nothing.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }
func (e exitError) Unwrap() error { return e.err }

func main() {
	// The first signal asks the command to stop; a second ends the process.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(execute(ctx))
}

func execute(ctx context.Context) int {
	root := &cobra.Command{
		Use:           "rollcall",
		Short:         "A Eureka server that steers Envoy and gRPC",
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		newServeCommand(), newAgentCommand(), newSidecarCommand(), newVersionCommand(),
		newBootstrapCommand(), newCheckCommand(), newCredentialCommand(), newRenderCommand(), newSchemaCommand(),
		newStatusCommand(), newServicesCommand(), newInstancesCommand(), newProxiesCommand(), newEventsCommand(), newExplainCommand(),
		newDrainCommand(), newUndrainCommand(), newEvictCommand(), newReleaseCommand(), newBackupCommand(), newRestoreCommand(),
		newImportCommand(), newDiffCommand(), newMigrationCommand(), newRolloutCommand(), newTrafficCommand(), newAllowCommand(),
		newIdentityCommand(),
	)
	started := false
	root.PersistentPreRunE = func(command *cobra.Command, _ []string) error {
		err := errors.Join(command.ValidateRequiredFlags(), command.ValidateFlagGroups())
		started = err == nil
		return err
	}
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	exit := exitError{exitFailure, err}
	if !errors.As(err, &exit) && !started {
		exit = exitError{exitUsage, fmt.Errorf("%w\nRun '%s --help' for usage", err, command.CommandPath())}
	}
	if exit.err != nil {
		fmt.Fprintln(os.Stderr, "rollcall:", exit.err)
	}
	return exit.code
}
