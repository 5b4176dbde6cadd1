package main

import (
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// commandAfterDashes checks the arguments of a command that can run a program.
func commandAfterDashes(command *cobra.Command, args []string) error {
	if len(args) > 0 && command.ArgsLenAtDash() != 0 {
		return errors.New("the command to run goes after --")
	}
	return nil
}

// stopSignals takes every request to stop, which keeps a second one from ending this process before its children.
func stopSignals(hasCommand bool) <-chan os.Signal {
	stop := make(chan os.Signal, 3)
	signal.Notify(stop, os.Interrupt, syscall.SIGTERM)
	if !hasCommand && !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(stop, syscall.SIGHUP) // there is no command to pass it to
	}
	surviveClosedLog()
	return stop
}

// exitWith makes a child's exit code this program's.
func exitWith(code int, err error) error {
	if err != nil || code == 0 {
		return err
	}
	return exitError{code: code}
}
