package cli

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

// plainTokenName matches the names that a Caddyfile reads as they are written.
var plainTokenName = regexp.MustCompile(`^[\pL\pN][\pL\pM\pN._@-]{0,63}$`)

type madeToken struct {
	Name      string `json:"name"`
	Token     string `json:"token"`
	Digest    string `json:"digest"`
	Caddyfile string `json:"caddyfile"`
}

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token [<name>]",
		Short: "Makes a static token and its config line",
		Long: `Makes a static token of 256 random bits, and the line that lets it sign in.
The line holds only the token's digest. Nothing is stored.

The name, "automation" by default, is what the call log and the upstream see.`,
		Example: "  caddy mcp-auth token backup\n  caddy mcp-auth token backup --json | jq -r '.token, .caddyfile'",
		Args:    cobra.MaximumNArgs(1),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name := "automation"
		if len(args) > 0 {
			name = args[0]
		}
		made, err := makeToken(name)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd, made)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), `Give the client this token, to send as "Authorization: Bearer <token>". It is shown only once:

  %s

Put this line in the mcp_auth block, and reload Caddy:

  %s
`, made.Token, made.Caddyfile)
		return err
	}
	return cmd
}

func makeToken(name string) (madeToken, error) {
	if !plainTokenName.MatchString(name) {
		return madeToken{}, fmt.Errorf("token %q: a name is up to 64 letters, digits and ._@-, and begins with a letter or digit", name)
	}
	var random [32]byte
	rand.Read(random[:])
	made := madeToken{Name: name, Token: hex.EncodeToString(random[:])}
	made.Digest = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(made.Token)))
	made.Caddyfile = "token " + name + " " + made.Digest
	// Refuse now what the config would refuse, such as a reserved name.
	_, err := verify.NewStatic([]verify.StaticToken{{Name: name, Secret: made.Digest}})
	return made, err
}
