package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
)

// Exit codes of the commands that talk to a server.
const (
	exitNotFound = 3
	// exitUnconfirmed says that a proxy, a node or a caller's cache is not accounted for.
	exitUnconfirmed = 4
	exitDenied      = 5
)

// remote is what the commands that use the admin API share.
type remote struct {
	server string
	connection
	output
	servers jsonapi.Servers
	out     screen
	errOut  screen
}

// newRemoteCommand gives a command --server, --output and the connection's flags, and runs it with them applied.
func newRemoteCommand(command *cobra.Command, run func(ctx context.Context, r *remote, args []string) error) (*cobra.Command, *remote) {
	r := new(remote)
	flags := command.Flags()
	flags.StringVar(&r.server, "server", "", "the server's `URL`, or several with commas to try in turn (default: ROLLCALL_SERVER, else http://127.0.0.1:8761)")
	r.addFlags(flags)
	r.addOutputFlag(command)
	if command.ValidArgsFunction == nil {
		command.ValidArgsFunction = cobra.NoFileCompletions
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		r.out, r.errOut = screen{command.OutOrStdout()}, screen{command.ErrOrStderr()}
		if err := r.connect(); err != nil {
			return exitError{exitUsage, err}
		}
		return asExit(run(command.Context(), r, args))
	}
	return command, r
}

func completeWith(command *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}

func (r *remote) connect() error {
	transport, err := r.transport()
	if err != nil {
		return err
	}
	r.servers, err = jsonapi.NewServers(serverURLs(r.server), transport)
	return err
}

// asExit picks an error's exit code, and makes its text safe: it may quote what a client registered.
func asExit(err error) error {
	if err == nil {
		return nil
	}
	exit := exitError{exitFailure, err}
	if refusal, ok := errors.AsType[*jsonapi.Error](err); ok {
		switch refusal.Status {
		case http.StatusBadRequest:
			exit.code = exitUsage
		case http.StatusNotFound:
			exit.code = exitNotFound
		case http.StatusUnauthorized:
			exit = exitError{exitDenied, fmt.Errorf("%w; give a token with --token-file or ROLLCALL_TOKEN", err)}
		case http.StatusForbidden:
			exit.code = exitDenied
		}
	} else if errors.As(err, &exit) && exit.err == nil {
		return exit
	}
	return exitError{exit.code, errors.New(printable(exit.err.Error()))}
}

func get[T any](ctx context.Context, r *remote, route string, query url.Values) (T, error) {
	return jsonapi.CallAny[T](ctx, r.servers, http.MethodGet, route, query)
}

// reportUnanswered names the nodes that an answer lacks, and fails if there are any.
func (r *remote) reportUnanswered(nodes []cluster.Unanswered) error {
	for _, node := range nodes {
		r.errOut.line("Node %s did not answer: %s", node.Node, node.Reason)
	}
	if len(nodes) > 0 {
		return exitError{exitUnconfirmed, nil}
	}
	return nil
}
