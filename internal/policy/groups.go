package policy

import "github.com/caddymcpauth/caddy-mcp-auth/verify"

// groupsUnknown reports whether the token only says where its groups can be looked up.
func groupsUnknown(who *verify.Identity) bool {
	claims := who.Claims()
	elsewhere, _ := claims["_claim_names"].(map[string]any)
	return elsewhere["groups"] != nil || claims["hasgroups"] != nil
}
