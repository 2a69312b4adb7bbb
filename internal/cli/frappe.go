package cli

import "github.com/spf13/cobra"

func frappeCommand() *cobra.Command { return &cobra.Command{Use: "frappe", Hidden: true} }
