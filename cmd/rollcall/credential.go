package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"
	"golang.org/x/term"

	"github.com/rollcall-mesh/rollcall/internal/auth/access"
)

func newCredentialCommand() *cobra.Command {
	var credential access.Credential
	var roles []string
	var password bool
	command := &cobra.Command{
		Use:   "credential NAME --role ROLE",
		Short: "Make a credential, and print its entry for the config file",
		Long: `Make a credential, and print its entry for the config file.

The entry goes to standard output and holds only a hash. A new token goes to
standard error, once: send it as a bearer token, or as NAME's password.`,
		Example: `  rollcall credential cart --role read,register --names 'cart,cart-*'
  rollcall credential ops --role operate --password < password.txt
  rollcall credential proxies --role read --certificate 'spiffe://example.com/*'`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			credential.Name = args[0]
			for _, role := range roles {
				credential.Roles = append(credential.Roles, access.Role(strings.ToLower(strings.TrimSpace(role))))
			}
			return makeCredential(command, credential, password)
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&roles, "role", nil, "what it may do: read, register, peer or operate")
	flags.StringSliceVar(&credential.Names, "names", nil, "app and VIP name patterns for the register role (default NAME)")
	flags.BoolVar(&password, "password", false, "hash a password from standard input, in place of a new token")
	flags.StringArrayVar(&credential.Certificates, "certificate", nil, "a client certificate's URI, DNS name or CN=name, in place of a new token")
	cobra.CheckErr(command.MarkFlagRequired("role"))
	return command
}

func makeCredential(command *cobra.Command, credential access.Credential, password bool) error {
	if len(credential.Names) == 0 && slices.Contains(credential.Roles, access.Register) {
		credential.Names = []string{credential.Name}
	}
	var token, hash string
	switch {
	case password:
		text, err := readPassword(command)
		if err == nil {
			hash, err = access.HashPassword(text)
		}
		if err != nil {
			return err
		}
		credential.Hashes = []string{hash}
	case len(credential.Certificates) == 0:
		token, hash = access.NewToken()
		credential.Hashes = []string{hash}
	}

	var faults []error
	access.Config{Credentials: []access.Credential{credential}}.Validate(func(message string, path ...string) {
		faults = append(faults, fmt.Errorf("%s: %s", path[2], message))
	})
	if faults != nil {
		return exitError{exitUsage, errors.Join(faults...)}
	}
	encoder := yaml.NewEncoder(command.OutOrStdout())
	encoder.SetIndent(2)
	if err := encoder.Encode(map[string]access.Config{"access": {Credentials: []access.Credential{credential}}}); err != nil {
		return err
	}
	if token != "" {
		command.PrintErrf("Token for %s, shown only now: %s\n", credential.Name, token)
	}
	return encoder.Close()
}

func readPassword(command *cobra.Command) (string, error) {
	if stdin := int(os.Stdin.Fd()); term.IsTerminal(stdin) {
		command.PrintErr("Password: ")
		defer command.PrintErrln()
		typed, err := term.ReadPassword(stdin)
		return string(typed), err
	}
	// Anything this long is refused as a password.
	piped, err := io.ReadAll(io.LimitReader(command.InOrStdin(), 1<<10))
	password := strings.TrimRight(strings.TrimPrefix(string(piped), "\uFEFF"), "\r\n")
	return password, err
}
