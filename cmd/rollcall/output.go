package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
)

// output is the value of --output.
type output string

func (o *output) addOutputFlag(command *cobra.Command) {
	*o = "table"
	command.Flags().VarP(o, "output", "o", "table or json")
	completeWith(command, "output", "table", "json")
}

func (o output) wantsJSON() bool { return o == "json" }

func (o output) String() string { return string(o) }

func (output) Type() string { return "format" }

func (o *output) Set(text string) error {
	if *o = output(strings.ToLower(text)); *o != "table" && *o != "json" {
		return errors.New("must be table or json")
	}
	return nil
}
