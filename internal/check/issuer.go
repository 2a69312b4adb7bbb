package check

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/fetch"
	"github.com/caddymcpauth/caddy-mcp-auth/jwks"
	"github.com/caddymcpauth/caddy-mcp-auth/wellknown"
)

const maxIssuers = 8

func (w *walk) checkIssuers(ctx context.Context) {
	issuers := w.metadata.AuthorizationServers
	if len(issuers) == 0 {
		w.add(fail("issuer", "the metadata lists no authorization_servers").fix("Clients cannot tell where to sign in. Add to mcp_auth:").line("issuer <url>"))
	}
	for i, issuer := range issuers {
		if i == maxIssuers {
			w.add(skip("issuer", "%d more; only the first %d are checked", len(issuers)-i, maxIssuers))
			return
		}
		if meta := w.discover(ctx, issuer); meta != nil {
			w.add(checkIdentity(issuer, meta))
			w.add(checkPKCE(meta))
			w.add(checkRegistration(meta))
			w.checkScopes(meta)
			w.add(w.checkKeys(ctx, issuer, meta))
		}
	}
}

// discover asks each discovery URL in the order of clients, until one has a document.
func (w *walk) discover(ctx context.Context, issuer string) *wellknown.IssuerMetadata {
	const name = "discovery"
	urls, err := wellknown.IssuerMetadataURLs(issuer)
	if err == nil {
		err = fetch.CheckURL(issuer, false)
	}
	if err != nil {
		w.add(fail("issuer", "%s: %v", issuer, err).fix("Name the issuer by its public https URL:").line("issuer <url>"))
		return nil
	}
	for _, url := range urls {
		meta, err := getDocument[wellknown.IssuerMetadata](ctx, w, url)
		if err == nil && meta.Issuer == "" {
			err = notDocument("JSON that has no issuer")
		}
		if err == nil {
			w.add(pass(name, "%s", url))
			return meta
		}
		step := w.missing(name, url, err, "Some clients give up here. Have the issuer answer 404 at this path, or its metadata.", "")
		status, answered := errors.AsType[*fetch.StatusError](err)
		switch {
		case answered && status.Status < http.StatusInternalServerError:
			w.add(step.as(Note).fix(""))
		case answered, is[notDocument](err), errors.Is(err, fetch.ErrRedirect):
			w.add(step.as(Warn))
		default: // The other URLs are on the same host.
			w.add(step)
			return nil
		}
	}
	w.add(fail("issuer", "%s has no metadata at any of these URLs", issuer).
		fix("Clients then give up, or open /authorize on the MCP host. Name the issuer exactly as the iss claim of its tokens does, with any realm or tenant path:").
		line("issuer <url>"))
	return nil
}

func checkIdentity(issuer string, meta *wellknown.IssuerMetadata) Step {
	const name = "issuer"
	if meta.Issuer != issuer {
		return fail(name, "the server names %s, but the issuer calls itself %s%s", issuer, meta.Issuer, difference(issuer, meta.Issuer)).
			fix("Clients refuse the issuer unless the two match exactly. Correct the issuer's own public URL, or set:").line("issuer", meta.Issuer)
	}
	for _, endpoint := range [][2]string{{"authorization_endpoint", meta.AuthorizationEndpoint}, {"token_endpoint", meta.TokenEndpoint}} {
		field, url := endpoint[0], endpoint[1]
		if url == "" {
			return fail(name, "%s publishes no %s", issuer, field).fix("Clients sign in with the authorization code flow. Turn it on at the issuer.")
		}
		if err := fetch.CheckURL(url, false); err != nil {
			return fail(name, "its %s is %s: %v", field, url, err).
				fix("An issuer behind a proxy must be told its public https URL, or it publishes the one that it sees.")
		}
	}
	return pass(name, "%s", issuer)
}

func checkPKCE(meta *wellknown.IssuerMetadata) Step {
	if slices.Contains(meta.CodeChallengeMethodsSupported, "S256") {
		return pass("pkce", "S256")
	}
	return fail("pkce", "the issuer does not list S256 in code_challenge_methods_supported").
		fix("Clients that follow the specification stop here. Turn on PKCE at the issuer. Cognito and Entra ID have it without saying so: use a pre-registered client that does not insist, or put an issuer that lists it in front as a facade.")
}

func checkRegistration(meta *wellknown.IssuerMetadata) Step {
	const (
		name   = "registration"
		remedy = "Register a client at the issuer beforehand and enter its id in the MCP client, or put an issuer that registers clients in front as a facade."
	)
	switch {
	case meta.ClientIDMetadataDocumentSupported && meta.RegistrationEndpoint != "":
		return pass(name, "client metadata documents and dynamic registration are offered")
	case meta.ClientIDMetadataDocumentSupported:
		return pass(name, "client metadata documents are offered")
	case meta.RegistrationEndpoint == "":
		return warn(name, "neither dynamic registration nor client metadata documents are offered").fix(remedy)
	case strings.HasSuffix(meta.RegistrationEndpoint, "/oauth2/v1/clients"):
		// Whether an endpoint is open shows only by registering, so this goes by Okta's path.
		return warn(name, "%s looks like Okta's endpoint, which needs an API key", meta.RegistrationEndpoint).fix(remedy)
	case isFrappe(meta):
		return warn(name, "clients that register with Frappe are bound to no resource, so mcp_auth refuses their tokens").
			fix("Enter the id of the bound client in the MCP client.")
	}
	return pass(name, "dynamic registration is offered")
}

func isFrappe(meta *wellknown.IssuerMetadata) bool {
	return strings.HasSuffix(meta.TokenEndpoint, "/frappe.integrations.oauth2.get_token")
}

// checkScopes only makes notes, as an issuer need not list every scope (RFC 8414 section 2).
func (w *walk) checkScopes(meta *wellknown.IssuerMetadata) {
	const name, offline = "scopes", "offline_access"
	asked := strings.Fields(w.challenge.params["scope"])
	if len(asked) == 0 {
		asked = w.metadata.ScopesSupported
	}
	if len(asked) == 0 || len(meta.ScopesSupported) == 0 {
		return
	}
	listed := map[string]bool{}
	for _, scope := range meta.ScopesSupported {
		listed[scope] = true
	}
	if unknown := slices.DeleteFunc(slices.Clone(asked), func(scope string) bool { return listed[scope] }); len(unknown) > 0 {
		w.add(note(name, "clients will ask for %s, which the issuer does not list", strings.Join(unknown, " ")).
			fix("If sign-in ends with invalid_scope, create the scope at the issuer."))
	}
	if listed[offline] && !slices.Contains(asked, offline) {
		w.add(note(name, "clients are not told to ask for offline_access").
			fix("If people must sign in again every hour, the issuer wants it for a refresh token. Advertise it without requiring it:").
			line("scopes_supported", slices.Concat(asked[:min(len(asked), 32)], []string{offline})...))
	}
}

// checkKeys looks where mcp_auth does: at jwks_uri in any of the issuer's documents, else at /jwks.
func (w *walk) checkKeys(ctx context.Context, issuer string, meta *wellknown.IssuerMetadata) Step {
	const name = "keys"
	if isFrappe(meta) {
		return pass(name, "none are needed, since Frappe's tokens are opaque")
	}
	url := meta.JWKSURI
	if url == "" {
		finder := wellknown.IssuerFinder{Timeout: w.cfg.Timeout, Transport: w.transport, Require: hasKeys}
		if other, err := finder.Find(ctx, issuer); err == nil {
			url = other.JWKSURI
		}
	}
	guessed := url == ""
	if guessed {
		url = strings.TrimSuffix(issuer, "/") + "/jwks"
	}

	var set *jwks.Set
	body, err := w.documents().Get(ctx, url)
	if err == nil {
		if set, err = jwks.Parse(body); err != nil {
			err = notDocument("something other than a key set")
		}
	}
	switch {
	case err != nil && guessed:
		return warn(name, "the issuer publishes no jwks_uri, and has no keys at %s", url).
			fix("That is fine with introspection or jwks_file. Otherwise add to the issuer's block:").line("jwks_uri <url>")
	case err != nil:
		return w.missing(name, url, err, "Without keys no JWT can be verified. Mend the issuer, or add to its block:", "jwks_uri <url>")
	case set.Len() == 0:
		step := fail(name, "%s has no usable key", url).fix("Have the issuer sign with an Ed25519, ECDSA or RSA key (2048 bits or more) that has a kid.")
		if skipped := set.Skipped(); len(skipped) > 0 {
			step.Detail += ": " + skipped[0].String()
		}
		return step
	}
	w.keys[issuer] = set
	return pass(name, "%s at %s", count(set.Len(), "signing key"), url)
}

func hasKeys(meta *wellknown.IssuerMetadata) error {
	if meta.JWKSURI == "" {
		return errors.New("it has no jwks_uri")
	}
	return nil
}
