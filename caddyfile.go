package mcpauth

import (
	"encoding/json"
	"maps"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

func init() {
	// After encode, answers reach us uncompressed, and we still run before
	// handle, route and reverse_proxy. Each name goes in front of the one before.
	registerDirective("mcp_auth", func() directive { return new(Handler) })
	registerDirective("mcp_discovery", func() directive { return new(Discovery) })
}

type directive interface {
	caddyhttp.MiddlewareHandler
	caddyfile.Unmarshaler
}

// registerDirective registers a handler that takes no matcher.
func registerDirective(name string, newHandler func() directive) {
	httpcaddyfile.RegisterDirective(name, func(h httpcaddyfile.Helper) ([]httpcaddyfile.ConfigValue, error) {
		// Caddy 2.11.9 keeps only the first handler of a named route without matchers,
		// and skips its handle blocks where their group's number is also the site's.
		if h.IsNamedRoute() {
			return nil, h.Errf("%s cannot stand in a named route, where Caddy may silently leave it out; "+
				"make the route a snippet, (name) { … }, and write import in place of invoke", name)
		}
		handler := newHandler()
		if err := handler.UnmarshalCaddyfile(h.Dispenser); err != nil {
			return nil, err
		}
		return h.NewRoute(nil, handler), nil
	})
	httpcaddyfile.RegisterDirectiveOrder(name, httpcaddyfile.After, "encode")
}

// UnmarshalCaddyfile reads the directive. docs/configuration.md has the syntax.
//
//	mcp_auth {
//		resource <url>
//		issuer <url>
//		...
//	}
func (h *Handler) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	if d.NextArg() {
		return d.Err("mcp_auth takes no matcher or argument, since /mcp/ would slip past /mcp to the same upstream; " +
			"to guard part of a site, put mcp_auth and its reverse_proxy in one handle block, and add mcp_discovery to the site")
	}
	options := block{
		"resource":          value(&h.Resource, "<url>"),
		"service":           value(&h.Service, "<name>"),
		"issuer":            repeated(h.parseIssuer),
		"token":             repeated(h.parseToken),
		"allow_query_token": flag(&h.AllowQueryToken),
		"scopes":            list(&h.Scopes, "<scope>"),
		"scopes_supported":  list(&h.ScopesSupported, "<scope>"),
		"allowed_origins": once(func(d *caddyfile.Dispenser) error {
			h.AllowedOrigins = d.RemainingArgs() // None keeps the default.
			return nil
		}),
		"max_body":  value(&h.MaxBody, "<size>"),
		"health":    once(h.Health.parse),
		"call_log":  once(h.CallLog.parse),
		"frappe":    once(h.parseFrappe),
		"secret":    once(h.parseSecret),
		"assertion": flag(&h.Assertion),
	}
	maps.Copy(options, h.options())
	return options.parse(d, "mcp_auth")
}

func (h *Handler) parseToken(d *caddyfile.Dispenser) error {
	var t Token
	switch args := d.RemainingArgs(); {
	case len(args) == 2:
		t.Name, t.Secret = Text(args[0]), Text(args[1])
	case len(args) == 1 && len(args[0]) < verify.MinStaticLength:
		// An unset {$SECRET} leaves only the name. A longer word might be a
		// secret without its name, and names are logged.
		t.Name = Text(args[0])
	default:
		return usageError(d, "token", "<name> <secret>, with {env.NAME} for a secret that may be unset")
	}
	err := block{
		"scopes":    list(&t.Scopes, "<scope>"),
		"groups":    list(&t.Groups, "<group>"),
		"instances": list(&t.Instances, "<name>"),
		"write":     flag(&t.Write),
	}.parse(d, "token")
	h.Tokens = append(h.Tokens, t)
	return err
}

func (h *Handler) parseSecret(d *caddyfile.Dispenser) error {
	const usage = "<secret> [<previous secret>]"
	if d.CountRemainingArgs() == 2 {
		return values(d, usage, &h.Secret, &h.PreviousSecret)
	}
	return values(d, usage, &h.Secret)
}

func (c *Health) parse(d *caddyfile.Dispenser) error {
	switch args := d.RemainingArgs(); {
	case len(args) > 1:
		return usageError(d, "health", "[<path>|off]")
	case len(args) == 1 && args[0] == "off":
		c.Off = true
	case len(args) == 1:
		c.Path = Text(args[0])
	}
	return block{
		"version":  value(&c.Version, "<text>"),
		"protocol": value(&c.Protocol, "<text>"),
		"field":    repeated(c.parseField),
		"upstream": value(&c.Upstream, "<path>"),
	}.parse(d, "health")
}

// parseField keeps an unquoted true, false or whole number as that JSON value.
func (c *Health) parseField(d *caddyfile.Dispenser) error {
	var name, text Value
	if err := values(d, "<name> <value>", &name, &text); err != nil {
		return err
	}
	if c.Fields[name.text] != nil {
		return d.Errf("health: field %s is given twice; keep one line", name.text)
	}
	raw := caddyconfig.JSON(text.text, nil)
	switch d.ScalarVal().(type) {
	case bool, int:
		if json.Valid([]byte(text.text)) {
			raw = json.RawMessage(text.text)
		}
	}
	if c.Fields == nil {
		c.Fields = map[string]json.RawMessage{}
	}
	c.Fields[name.text] = raw
	return nil
}

func (c *CallLog) parse(d *caddyfile.Dispenser) error {
	const usage = "off, or a Caddy log writer: stdout, stderr, file <path>, net <address>"
	if !d.NextArg() {
		return usageError(d, "call_log", usage)
	}
	name := d.Val()
	var writer caddy.WriterOpener
	switch name {
	case "off":
		c.Off = true
	case "stdout", "stderr", "discard":
		// These have no options, and no parser of their own.
		c.WriterRaw = caddyconfig.JSON(map[string]string{"output": name}, nil)
	default:
		module, err := caddyfile.UnmarshalModule(d, "caddy.logging.writers."+name)
		if err != nil {
			return d.Errf("call_log: %w; write: call_log %s", err, usage)
		}
		writer = module.(caddy.WriterOpener)
		c.WriterRaw = caddyconfig.JSONModuleObject(writer, "output", name, nil)
	}
	if d.NextArg() {
		return usageError(d, "call_log", usage)
	}
	return nil
}

// UnmarshalCaddyfile reads the directive, which has no options.
//
//	mcp_discovery
func (*Discovery) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	if d.NextArg() || d.NextBlock(0) {
		return d.Err("mcp_discovery takes no matcher or options; write it alone on a line of the site block")
	}
	return nil
}
