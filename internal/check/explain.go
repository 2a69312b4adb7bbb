package check

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/fetch"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

// unreachable explains a request that got no usable answer.
func (w *walk) unreachable(name, url string, err error) Step {
	step := fail(name, "%s: %v", url, err)
	if cause := errors.Unwrap(err); cause != nil && strings.HasPrefix(err.Error(), "GET ") {
		step = fail(name, "%s: %v", url, cause) // Package fetch names the URL too.
	}
	switch {
	case errors.Is(err, errInward):
		return step.fix("Clients outside this network cannot reach that address either. Publish a public URL. If the name is private only from here, run the check from outside.")
	case errors.Is(err, fetch.ErrPlainHTTP), errors.Is(err, fetch.ErrRedirect):
		return step.fix("Clients fetch this over https only. Publish the https URL at which the document is.")
	case errors.Is(err, context.DeadlineExceeded):
		return fail(name, "%s: no answer within %s", url, w.cfg.Timeout).
			fix("Look for a firewall that drops the connection, or a server that hangs. If it is merely slow, raise --timeout.")
	case is[*net.DNSError](err):
		return step.fix("Check the host name's spelling and its DNS record.")
	case is[x509.UnknownAuthorityError](err):
		return step.fix("Hosted clients need a certificate from a public authority, with its whole chain. For a private authority, pass its certificate with --ca.")
	case is[*tls.CertificateVerificationError](err):
		return step.fix("Get a current certificate for this host name. Caddy does so when the name is the site's address.")
	case is[tls.RecordHeaderError](err), errors.Is(err, http.ErrSchemeMismatch):
		return fail(name, "%s: the port does not speak TLS", url).fix("Use the port that serves https, or on loopback an http:// URL.")
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return step.fix("Check that the server runs, and that it listens on this host and port.")
	} else if ok && op.Op == "remote error" {
		return step.fix("The server broke off TLS. Caddy does so when it has no certificate for this host name: check the site's address, and Caddy's log.")
	}
	return step.fix("The server's own log should say what became of this request.")
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// said returns the status and the server's own words.
func (w *walk) said(a *answer) string {
	var oauth struct {
		Description string `json:"error_description"`
	}
	_ = json.Unmarshal(a.body, &oauth) // Any other body is quoted as it is.
	words := cmp.Or(parseChallenge(a.header).params["error_description"], oauth.Description)
	switch {
	case words != "":
	case a.rpc.Error != nil:
		words = a.rpc.Error.Message
	case isPage(a.body):
		return fmt.Sprintf("%d with a web page", a.status)
	default:
		words = string(a.body)
	}
	if words = strings.TrimSpace(words); words == "" {
		return fmt.Sprint(a.status)
	}
	return fmt.Sprintf("%d (%s)", a.status, w.secrets.show(words, maxQuote))
}

func isPage(body []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(body), []byte("<")) }

// refusesHost knows the answers of the official SDKs' DNS rebinding guards:
// 421 from Python's, 403 from Go's and TypeScript's.
func refusesHost(a *answer) bool {
	return a.status == http.StatusMisdirectedRequest ||
		a.status == http.StatusForbidden && bytes.Contains(bytes.ToLower(a.body), []byte("invalid host"))
}

func (w *walk) heldBack(name string) Step {
	return fail(name, "the event stream sent nothing for %s, so something buffers it", w.cfg.Timeout).
		fix("Remove response_buffers from reverse_proxy, and turn off buffering in any other proxy or CDN on the way.")
}

// explain says why an answer is not what an MCP server should have sent.
func (w *walk) explain(name string, a *answer) Step {
	step := fail(name, "the answer is %s", w.said(a))
	switch {
	case a.timedOut() && a.isStream():
		return w.heldBack(name)
	case a.timedOut() && w.guard.server.Load() != nil:
		return fail(name, "connected, but no answer came within %s", w.cfg.Timeout).
			fix("The server hangs, or a proxy buffers its event stream: remove response_buffers from reverse_proxy. If it is merely slow, raise --timeout.")
	case a.err != nil:
		return w.unreachable(name, w.address, a.err)
	case a.status/100 == 3:
		return w.redirected(name, a)
	case refusesHost(a):
		return fail(name, "the upstream refuses the Host header: %s", w.said(a)).
			fix("MCP servers on loopback accept only their own address as Host. Inside reverse_proxy, add:").
			line("header_up Host {upstream_hostport}")
	case a.status == http.StatusBadGateway, a.status == http.StatusGatewayTimeout:
		return fail(name, "the proxy cannot reach the MCP server: %s", w.said(a)).
			fix("Start the MCP server, and check its address in:").line("reverse_proxy <host:port>")
	case a.status == http.StatusServiceUnavailable && bytes.Contains(a.body, []byte(verify.ReasonJWKS.Description())):
		return step.fix(`Caddy's "request refused" log entry has the cause. If Caddy must fetch the keys from another URL, add to the issuer's block:`).
			line("jwks_uri <url>")
	case a.status == http.StatusServiceUnavailable:
		return step.fix(`The MCP server, or whoever is asked about tokens, is down. Caddy's log says which, as an error or a "request refused" entry.`)
	case a.status == http.StatusTooManyRequests:
		return step.fix("A rate limit applies. Wait, and run the check again.")
	case a.status == http.StatusNotFound, a.status == http.StatusMethodNotAllowed:
		return step.fix("No MCP server is at this path. Check the URL, which often ends in /mcp or /sse, and any handle_path or rewrite on the way.")
	case a.status == http.StatusForbidden:
		return step.fix(`If Caddy's log has a "request refused" entry, it names the allow block or the rule. Otherwise a firewall, a bot filter or the MCP server itself refused.`)
	case a.accepted() && len(a.body) == 0:
		return fail(name, "the answer is an empty %d", a.status).
			fix("Caddy answers so when nothing handles a request. Check that the site's address and its handle blocks match this URL, and that mcp_auth is followed by:").
			line("reverse_proxy <host:port>")
	case a.accepted() && a.rpc.Error == nil:
		return fail(name, "the answer is not MCP: %s", w.said(a)).
			fix("Check the URL's path. If this is a login page, take that sign-in off the MCP endpoint: clients need a 401.")
	}
	return step.fix("The MCP server's own log should say why it turned the request down.")
}

func (w *walk) redirected(name string, a *answer) Step {
	location := "nowhere"
	if u, err := w.target.Parse(a.header.Get("Location")); err == nil && a.header.Get("Location") != "" {
		location = withoutQuery(u)
	}
	return fail(name, "the answer is a %d redirect to %s", a.status, location).
		fix("Clients lose the body or the token on a redirect. If that is the MCP endpoint, use it as the URL and as the resource. If it is a login page, take that sign-in (forward_auth, say) off the endpoint: clients need a 401.")
}
