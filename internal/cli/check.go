package cli

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/check"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/cors"
)

const checkTokenVariable = "MCP_TOKEN"

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check <url>",
		Short: "Connects to an MCP server as a client would, and says what is wrong",
		Long: `Follows the steps of an MCP client: the 401, the server's metadata, the issuer's
metadata and keys, and a browser's preflight. With a token, from MCP_TOKEN or
--token-file, it goes on to the handshake, the tool list and the event stream.

It works with any MCP server. It registers no client and calls no tool. The token
is sent to <url> alone and is never printed. The exit status is 1 if a step fails.`,
		Example: `  caddy mcp-auth check https://mcp.example.com/mcp
  caddy mcp-auth check https://mcp.example.com/mcp --token-file token.txt`,
		Args: cobra.ExactArgs(1),
	}
	var cfg check.Config
	flags := cmd.Flags()
	tokenFile := flags.String("token-file", "", "File with a token, or - for standard input (default: $"+checkTokenVariable+")")
	caFile := flags.String("ca", "", "PEM file of a certificate authority to trust besides the system's")
	flags.StringVar(&cfg.Origin, "origin", "", "Origin of a web page that must be able to call the server")
	flags.StringVar(&cfg.UserEmail, "user-email", "", "User to name beside the secret, for Frappe's trusted_header mode")
	flags.DurationVar(&cfg.Timeout, "timeout", check.DefaultTimeout, "Time limit of each request")
	asJSON := jsonFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		cfg.URL = args[0]
		if cfg.Timeout <= 0 {
			return errors.New("--timeout must be above zero")
		}
		if cfg.Origin != "" {
			if cfg.Origin, err = cors.Serialize(cfg.Origin); err != nil {
				return fmt.Errorf("--origin: %w", err)
			}
		}
		if cfg.Token, err = checkToken(cmd, *tokenFile); err != nil {
			return err
		}
		if cfg.Roots, err = checkRoots(*caFile); err != nil {
			return fmt.Errorf("--ca: %w", err)
		}
		return runCheck(cmd, cfg, *asJSON)
	}
	return cmd
}

func runCheck(cmd *cobra.Command, cfg check.Config, asJSON bool) error {
	// An interrupted check still ends its session.
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	printer := newStepPrinter(cmd.OutOrStdout())
	if !asJSON {
		cfg.OnStep = func(step check.Step) {
			if ctx.Err() == nil {
				printer.step(step)
			}
		}
	}
	report, err := check.Run(ctx, cfg)
	if err != nil {
		return err
	}
	if asJSON {
		err = printJSON(cmd, report)
	} else {
		err = printer.summary(report)
	}
	if err == nil && !report.OK {
		cmd.SilenceErrors = true // The summary is the last word.
		return errReported
	}
	return err
}

// checkToken returns the token, or "" when none is given.
func checkToken(cmd *cobra.Command, path string) (token string, err error) {
	source := "--token-file"
	switch value := os.Getenv(checkTokenVariable); {
	case path == "-":
		token, err = readToken(cmd.InOrStdin())
	case cmd.Flags().Changed("token-file"):
		var file *os.File
		if file, err = os.Open(path); err == nil {
			defer file.Close()
			token, err = readToken(file)
		}
	case value != "":
		source = checkTokenVariable
		token, err = readToken(strings.NewReader(value))
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err // The path may be the token itself, given by mistake.
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", source, err)
	}
	return token, nil
}

// checkRoots returns nil, which stands for the system's authorities, when there is no file.
func checkRoots(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, errors.New("the file has no certificate in PEM form")
	}
	return roots, nil
}
