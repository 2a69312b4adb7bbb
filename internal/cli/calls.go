package cli

import "github.com/spf13/cobra"

func callsCommand() *cobra.Command { return &cobra.Command{Use: "calls", Hidden: true} }
