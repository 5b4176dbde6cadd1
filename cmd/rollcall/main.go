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
	addGroup(root, "Run", newServeCommand(), newAgentCommand(), newSidecarCommand())
	addGroup(root, "Look",
		newStatusCommand(), newServicesCommand(), newInstancesCommand(), newProxiesCommand(), newTrafficCommand(), newEventsCommand(), newExplainCommand())
	addGroup(root, "Operate",
		newDrainCommand(), newUndrainCommand(), newEvictCommand(), newReleaseCommand(), newRolloutCommand(), newIdentityCommand(),
		newBackupCommand(), newRestoreCommand())
	addGroup(root, "Configure", newCheckCommand(), newCredentialCommand(), newAllowCommand(), newBootstrapCommand(), newRenderCommand(), newSchemaCommand())
	addGroup(root, "Migrate from Eureka", newImportCommand(), newDiffCommand(), newMigrationCommand())
	root.AddCommand(newVersionCommand())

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

// addGroup lists commands under a heading of their own in the help.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, command := range commands {
		command.GroupID = title
	}
	root.AddCommand(commands...)
}
