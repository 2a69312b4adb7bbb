package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/spf13/cobra"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/inert"
)

// Question is a request that `verify` asks a handler about.
type Question struct {
	Token string
	// Email is X-MCP-User-Email, for Frappe's trusted_header mode.
	Email string
	// Tool, if set, is called with Arguments, which is JSON or empty.
	Tool, Arguments string
}

// Verdict is a handler's answer to a [Question].
type Verdict struct {
	Resource string `json:"resource"`
	Accepted bool   `json:"accepted"`
	// Status and Reason are the refusal's.
	Status int    `json:"status,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Checks end with the one that failed, if one did.
	Checks   []Check   `json:"checks"`
	Identity *Identity `json:"identity,omitempty"`
}

// Check is one step of a verdict.
type Check struct {
	Name   string `json:"name"`
	Passed bool   `json:"passed"`
	Detail string `json:"detail"`
	Got    string `json:"got,omitempty"`
	Want   string `json:"want,omitempty"`
	Hint   string `json:"hint,omitempty"`
	Cause  string `json:"cause,omitempty"`
}

// Identity is who the token stands for.
type Identity struct {
	Via           string    `json:"via"`
	ID            string    `json:"id"`
	Email         string    `json:"email,omitempty"`
	EmailVerified bool      `json:"email_verified"`
	Issuer        string    `json:"issuer,omitempty"`
	Client        string    `json:"client,omitempty"`
	Scopes        []string  `json:"scopes,omitempty"`
	Groups        []string  `json:"groups,omitempty"`
	Instances     []string  `json:"instances,omitempty"`
	Write         bool      `json:"write,omitempty"`
	Expires       time.Time `json:"expires,omitzero"`
}

// Judge is a provisioned mcp_auth handler.
type Judge interface {
	Resource() string
	Service() string
	Explain(ctx context.Context, q Question) Verdict
}

// JudgeOf turns a handler module into a [Judge]. The root package supplies it,
// since this one cannot import the handler.
type JudgeOf func(caddy.Module) Judge

func verifyCommand(judgeOf JudgeOf) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify [--config <file>] [--tool <name>] < token",
		Short: "Explains what a config makes of a token",
		Long: `Reads a token from standard input and shows, check by check, whether mcp_auth
would accept it and who it stands for. It runs the handler's own code, so it
asks the issuer as the handler would, and needs the environment variables that
the config names. Caddy need not be running.

The exit status is 0 if the token, and the tool call if there is one, would pass.`,
		Args: cobra.NoArgs,
	}
	var q Question
	flags := cmd.Flags()
	config := flags.StringP("config", "c", "", "The Caddyfile or JSON config (default: ./Caddyfile)")
	adapter := flags.StringP("adapter", "a", "", "The config's adapter, where its file name does not tell")
	resource := flags.String("resource", "", "The resource URL or service name, where the config has several")
	flags.StringVar(&q.Tool, "tool", "", "Also show the rule that decides a call of this tool")
	flags.StringVar(&q.Arguments, "args", "", "That call's arguments, as JSON")
	flags.StringVar(&q.Email, "email", "", "The X-MCP-User-Email header, for Frappe's trusted_header mode")
	asJSON := jsonFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if q.Arguments != "" && q.Tool == "" {
			return errors.New("--args needs --tool")
		}
		judge, err := loadJudge(*config, *adapter, *resource, judgeOf)
		if err != nil {
			return err
		}
		if q.Token, err = readToken(cmd.InOrStdin()); err != nil {
			return err
		}
		verdict := judge.Explain(cmd.Context(), q)
		if *asJSON {
			err = printJSON(cmd, verdict)
		} else {
			err = printVerdict(cmd.OutOrStdout(), verdict)
		}
		if err == nil && !verdict.Accepted {
			cmd.SilenceErrors = true
			return errReported
		}
		return err
	}
	return cmd
}

func printVerdict(out io.Writer, v Verdict) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(mark, name, text string) {
		if text != "" {
			_, _ = fmt.Fprintf(w, "%s\t%s\t%s\n", mark, name, inert.Text(text))
		}
	}
	for _, c := range v.Checks {
		mark := "ok"
		if !c.Passed {
			mark = "FAIL"
		}
		row(mark, c.Name, c.Detail)
		row("", "got", c.Got)
		row("", "want", c.Want)
		row("", "cause", c.Cause)
		row("", "hint", c.Hint)
	}
	if who := v.Identity; who != nil {
		_, _ = fmt.Fprintln(w, "\nIdentity")
		email := who.Email
		if email != "" && !who.EmailVerified {
			email += " (not verified)"
		}
		row("", "via", who.Via)
		row("", "id", who.ID)
		row("", "email", email)
		row("", "issuer", who.Issuer)
		row("", "client", who.Client)
		row("", "scopes", strings.Join(who.Scopes, " "))
		row("", "groups", strings.Join(who.Groups, ", "))
		row("", "instances", strings.Join(who.Instances, ", "))
		if who.Write {
			row("", "write", "true")
		}
		if !who.Expires.IsZero() {
			row("", "good until", who.Expires.UTC().Format(time.RFC3339))
		}
	}
	switch {
	case v.Accepted:
		_, _ = fmt.Fprintf(w, "\n%s accepts this.\n", v.Resource)
	case v.Status == http.StatusOK:
		_, _ = fmt.Fprintf(w, "\n%s refuses this with a tool error (%s).\n", v.Resource, v.Reason)
	default:
		_, _ = fmt.Fprintf(w, "\n%s refuses this with %d (%s).\n", v.Resource, v.Status, v.Reason)
	}
	return w.Flush()
}
