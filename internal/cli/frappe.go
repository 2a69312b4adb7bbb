package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"

	"github.com/caddymcpauth/caddy-mcp-auth/frappe"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/inert"
)

// setupTimeout is for one call. Adding a field alters a table, which may be large.
const setupTimeout = 2 * time.Minute

const frappeKeyHelp = `The API key comes from FRAPPE_API_KEY and FRAPPE_API_SECRET, or from --key-file,
a file that holds <key>:<secret>.`

func frappeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "frappe", Short: "Prepares and asks a Frappe site",
		Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(frappeSetupCommand(), frappeUserCommand())
	return cmd
}

// envFlag adds a flag that defaults to a variable, whose value stays out of the help.
func envFlag(cmd *cobra.Command, name, variable, usage string) func() string {
	value := cmd.Flags().String(name, "", usage+" (default: $"+variable+")")
	return func() string { return strings.TrimSpace(cmp.Or(*value, os.Getenv(variable))) }
}

// frappeSiteFlags adds the flags that name a site, and returns what opens it.
func frappeSiteFlags(cmd *cobra.Command, timeout time.Duration) func() (*frappe.Site, error) {
	url := envFlag(cmd, "url", "FRAPPE_URL", "The site's root")
	name := envFlag(cmd, "site", "MCP_FRAPPE_SITE", "The site's name, if the URL's host is not")
	allowHTTP := cmd.Flags().Bool("allow-http", false, "Allow plain http off loopback")
	keyFile := cmd.Flags().String("key-file", "", "A file that holds <key>:<secret>")
	return func() (*frappe.Site, error) {
		if url() == "" {
			return nil, errors.New("no site; give --url or set FRAPPE_URL")
		}
		key, secret, err := frappeAPIKey(*keyFile)
		if err != nil {
			return nil, err
		}
		return frappe.NewSite(frappe.SiteConfig{URL: url(), Name: name(), AllowHTTP: *allowHTTP, APIKey: key, APISecret: secret, Timeout: timeout})
	}
}

func frappeAPIKey(path string) (key, secret string, err error) {
	key, secret = strings.TrimSpace(os.Getenv("FRAPPE_API_KEY")), strings.TrimSpace(os.Getenv("FRAPPE_API_SECRET"))
	if path != "" {
		file, err := os.Open(path)
		if err != nil {
			return "", "", err
		}
		defer file.Close()
		pair, err := readToken(file)
		if err != nil {
			return "", "", fmt.Errorf("--key-file must hold <key>:<secret>: %w", err)
		}
		key, secret, _ = strings.Cut(pair, ":")
	}
	if key == "" || secret == "" {
		return "", "", errors.New("no API key; set FRAPPE_API_KEY and FRAPPE_API_SECRET, or give --key-file with <key>:<secret>")
	}
	return key, secret, nil
}

func frappeSetupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "setup [--url <site url>] [--client <id> --resource <url>] [--dry-run]",
		Short: "Creates the fields and roles on a site, and binds a client",
		Long: `Creates or updates the three custom_mcp_resource fields and the roles
"` + frappe.VerifierRole + `" and "` + frappe.BinderRole + `", and binds an OAuth Client to an MCP URL.
It can be run again, and changes no code or token. It needs a System Manager's key.

` + frappeKeyHelp,
		Args: cobra.NoArgs,
	}
	open, asJSON := frappeSiteFlags(cmd, setupTimeout), jsonFlag(cmd)
	client := envFlag(cmd, "client", "MCP_OAUTH_FRAPPE_CLIENT_ID", "The name or id of the OAuth Client to bind")
	resource := envFlag(cmd, "resource", "MCP_OAUTH_RESOURCE_SERVER_URL", "The public MCP URL")
	dryRun := cmd.Flags().Bool("dry-run", false, "Show the steps and change nothing")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report := struct {
			OK     bool          `json:"ok"`
			DryRun bool          `json:"dry_run"`
			Steps  []frappe.Step `json:"steps"`
			Error  string        `json:"error,omitempty"`
		}{DryRun: *dryRun, Steps: []frappe.Step{}}
		site, err := open()
		if err == nil {
			var steps []frappe.Step
			steps, err = site.Setup(cmd.Context(), frappe.SetupConfig{ClientID: client(), Resource: resource(), DryRun: *dryRun})
			report.Steps = append(report.Steps, steps...)
		}
		if report.OK = err == nil; err != nil {
			report.Error = err.Error()
		}
		if *asJSON {
			return cmp.Or(printJSON(cmd, report), err)
		}
		for _, step := range report.Steps {
			fmt.Fprintf(cmd.OutOrStdout(), "%-6s  %s\n", step.Action, inert.Text(step.What))
		}
		if err == nil && *dryRun {
			fmt.Fprintln(cmd.OutOrStdout(), "Dry run: nothing was changed.")
		}
		return err
	}
	return cmd
}

// The exit statuses of `frappe user`, which tell a wrong user from a site that is down.
const (
	exitCannotAsk   = 1
	exitUserRefused = 2
)

func frappeUserCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "user [--url <site url>] [<name>]",
		Short: "Checks MCP_FRAPPE_USER, for a stdio server's launch script",
		Long: `Prints the name of the user in MCP_FRAPPE_USER, or in the argument, and exits with 0
if that user is enabled. The exit status is 2 for a blank, unknown, disabled or
built-in user, and 1 when the site could not be asked.

` + frappeKeyHelp,
		Args: cobra.MaximumNArgs(1),
	}
	open, asJSON := frappeSiteFlags(cmd, 0), jsonFlag(cmd)
	cmd.RunE = caddycmd.WrapCommandFuncForCobra(func(flags caddycmd.Flags) (int, error) {
		var user frappe.User
		site, err := open()
		if err == nil {
			user, err = site.User(cmd.Context(), cmp.Or(flags.Arg(0), os.Getenv("MCP_FRAPPE_USER")))
		}
		report := struct {
			OK    bool   `json:"ok"`
			User  string `json:"user,omitempty"`
			Code  string `json:"code,omitempty"`
			Error string `json:"error,omitempty"`
		}{OK: err == nil, User: user.Name}
		status := 0
		if failure, ok := errors.AsType[*frappe.Error](err); ok && failure.Reason.Code() != "" {
			status, report.Code, report.Error = exitUserRefused, failure.Reason.Code(), failure.Reason.Description()
			err = errors.New(report.Code + ": " + report.Error)
		} else if err != nil {
			status, report.Error = exitCannotAsk, err.Error()
		}
		if *asJSON {
			return status, cmp.Or(printJSON(cmd, report), err)
		}
		if err == nil {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), inert.Text(user.Name))
		}
		return status, err
	})
	return cmd
}
