package main

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/migration/diff"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
)

type diffOptions struct {
	connection
	output
	wait time.Duration
}

func newDiffCommand() *cobra.Command {
	var options diffOptions
	command := &cobra.Command{
		Use:   "diff URL URL",
		Short: "Compare the instances of two Eureka-compatible registries",
		Long: "Diff compares instances by status, override, address, ports, VIPs, URLs and metadata, and not by timestamps.\n" +
			"A URL may hold user:password@. A token is sent only to a Rollcall server that asks for credentials.\n" +
			"The exit code is 1 if the registries differ, and 4 if either cannot be read.",
		Example:           "  rollcall diff --wait 1m http://eureka:8761/eureka/ http://rollcall:8761/eureka/",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			return asExit(options.run(command.Context(), screen{command.OutOrStdout()}, args))
		},
	}
	flags := command.Flags()
	flags.DurationVar(&options.wait, "wait", 0, "compare again for up to this long, and report only what differs throughout")
	options.addOutputFlag(command)
	options.addFlags(flags)
	return command
}

func (o diffOptions) run(ctx context.Context, out screen, urls []string) (err error) {
	transport, err := o.transport()
	if err != nil {
		return exitError{exitUsage, err}
	}
	clients, err := client.NewAll(withSchemes(urls...), tokenOnRequest{transport})
	if err != nil {
		return exitError{exitUsage, err}
	} else if len(clients) < 2 {
		return exitError{exitUsage, errors.New("give the URLs of two different registries")}
	}
	servers := [2]*client.Client(clients)
	result, err := diff.Servers(ctx, servers, fetchList, o.wait)
	if err != nil {
		return exitError{exitUnconfirmed, err}
	}
	if o.wantsJSON() {
		err = out.json(result)
	} else {
		err = printComparison(out, result, servers)
	}
	if err == nil && len(result.Differences) > 0 {
		return exitError{exitFailure, nil}
	}
	return err
}

func printComparison(out screen, c diff.Comparison, servers [2]*client.Client) error {
	out.line("First:  %s, %s", servers[0], words.Plural(c.Instances[0], "instance"))
	out.line("Second: %s, %s", servers[1], words.Plural(c.Instances[1], "instance"))
	if len(c.Differences) == 0 {
		out.line("No differences.")
		return nil
	}
	var rows [][]string
	for _, d := range c.Differences {
		rows = append(rows, []string{d.String(), d.Field, d.First, d.Second})
	}
	out.line("")
	return out.table("INSTANCE\tFIELD\tFIRST\tSECOND", rows)
}

// tokenOnRequest keeps Rollcall's token from the other registry. It is for requests with no body.
type tokenOnRequest struct{ bearer }

func (t tokenOnRequest) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("User-Agent", eureka.CommandAgent) // so that a view does not take it for a caller
	response, err := t.next.RoundTrip(request)
	if err != nil || !strings.Contains(response.Header.Get("WWW-Authenticate"), `realm="Rollcall"`) {
		return response, err
	}
	response.Body.Close()
	return t.bearer.RoundTrip(request)
}
