package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"golang.org/x/term"

	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/server"
)

func newServeCommand() *cobra.Command {
	var sources config.Sources
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the Eureka and xDS servers",
		Long: "Serve runs until it is interrupted. Each flag is also a variable (--eureka-addr is ROLLCALL_EUREKA_ADDR)\n" +
			"and a key of the config file. Flags beat variables, which beat the file.",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unexpected argument %q; name a config file with --config", args[0])
			}
			return nil
		},
		RunE: func(command *cobra.Command, _ []string) error {
			loader, err := sources.LoadToServe()
			if err != nil {
				return err
			}
			level, format, buffer := loader.Current().LogLevel, loader.Current().LogFormat, buffered(os.Stderr)
			defer func() { _ = buffer.Stop() }() // there is nowhere left to report a failure
			log, err := newLogger(os.Stderr, level, format)
			if err != nil {
				return err
			}
			changeLog, err := newLogger(buffer, level, format)
			if err != nil {
				return err
			}
			for _, problem := range config.MisspeltVariables() {
				log.Warn("ignored a variable", zap.String("problem", problem))
			}
			surviveHangups(log)
			surviveClosedLog()
			return server.Run(command.Context(), loader, version, log, changeLog)
		},
	}
	command.Flags().SortFlags = false
	sources.AddConfigFlag(command.Flags())
	sources.AddSettingFlags(command.Flags())
	return command
}

// surviveHangups keeps a server alive through the SIGHUP that operators and log rotation send to ask for a reload.
// On a terminal it means that the window has closed, and still ends the process.
func surviveHangups(log *zap.Logger) {
	if term.IsTerminal(int(os.Stderr.Fd())) {
		return
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	go func() {
		for range hangups {
			log.Info("ignored SIGHUP: files are reloaded as soon as they change")
		}
	}()
}
