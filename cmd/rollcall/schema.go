package main

import (
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/config"
)

func newSchemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of config and policy files",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			encoder := json.NewEncoder(command.OutOrStdout())
			encoder.SetIndent("", "  ")
			return encoder.Encode(config.Schema())
		},
	}
}
