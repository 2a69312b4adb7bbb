// Package cli is the `caddy mcp-auth` command.
package cli

import (
	"encoding/json"
	"errors"
	"fmt"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/inert"
)

// Register adds the command to Caddy.
func Register(judgeOf JudgeOf) {
	caddycmd.RegisterCommand(caddycmd.Command{
		Name:  "mcp-auth",
		Short: "Tools for MCP servers behind mcp_auth",
		CobraFunc: func(cmd *cobra.Command) {
			cmd.AddCommand(checkCommand(), verifyCommand(judgeOf), tokenCommand(), callsCommand(), frappeCommand())
			// Without these, cobra answers a mistyped subcommand with exit status 0.
			cmd.Args, cmd.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		},
	})
}

// errReported ends a command with status 1 after its report has said why.
var errReported = errors.New("failed")

// jsonFlag adds --json to a command that reports.
func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "Print the report as JSON")
}

// printJSON prints a report. Its strings stay text on a terminal.
func printJSON[T any](cmd *cobra.Command, report T) error {
	encoded, err := json.MarshalIndent(report, "", "  ")
	if err == nil {
		_, err = fmt.Fprintln(cmd.OutOrStdout(), inert.JSON(encoded))
	}
	return err
}
