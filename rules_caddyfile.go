package mcpauth

import (
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/policy"
)

// options are the lines of mcp_auth that set [Rules].
//
//	allow { <conditions> }
//	tool|prompt|method <glob>... { <conditions> | deny | rate_limit <count> <window> }
//	step_up http|result
//	rate_limit <count> <window>
//	redis <url>
func (r *Rules) options() block {
	return block{
		"allow":      repeated(r.parseAllow),
		"tool":       ruleOption(&r.Tools),
		"prompt":     ruleOption(&r.Prompts),
		"method":     ruleOption(&r.Methods),
		"step_up":    value(&r.StepUp, "http|result"),
		"rate_limit": rateLimitOption(&r.RateLimit),
		"redis":      value(&r.Redis, "<url>"),
	}
}

func (r *Rules) parseAllow(d *caddyfile.Dispenser) error {
	if d.NextArg() {
		return d.Err("allow takes no values; put its conditions in a block, one on each line")
	}
	var c Conditions
	if err := c.options(policy.CompileAllow).parse(d, "allow"); err != nil {
		return err
	}
	if c.empty() {
		return d.Err("allow: is empty; give it a condition, or remove it")
	}
	r.Allow = append(r.Allow, c)
	return nil
}

func ruleOption(rules *[]Rule) option {
	return repeated(func(d *caddyfile.Dispenser) error {
		var rule Rule
		kind := d.Val()
		options := rule.options(policy.Compile)
		options["deny"], options["rate_limit"] = flag(&rule.Deny), rateLimitOption(&rule.RateLimit)
		for d.NextArg() {
			// As a name, the "deny" of "tool delete deny" would make a rule that allows everyone.
			if _, isOption := options[d.Val()]; isOption && rule.Names != nil && !d.Token().Quoted() {
				return d.Errf("%s: %s belongs on a line of its own, in a block; if it is a name, put it in quotes", kind, d.Val())
			}
			rule.Names = append(rule.Names, d.Val())
		}
		if rule.Names == nil {
			return usageError(d, kind, "<glob>...")
		}
		if err := options.parse(d, kind); err != nil {
			return err
		}
		// An unset {$CONDITION} leaves an empty block, which must not allow everyone.
		if d.Val() == "}" && rule.empty() && !rule.Deny && rule.RateLimit == nil {
			return d.Errf("%s: the block is empty; give it a condition, or remove the block to allow everyone", kind)
		}
		*rules = append(*rules, rule)
		return nil
	})
}

func (c *Conditions) options(compile func(string) (*policy.Expression, error)) block {
	return block{
		"scopes":   list(&c.Scopes, "<scope>"),
		"groups":   list(&c.Groups, "<group>"),
		"emails":   list(&c.Emails, "<glob>"),
		"subjects": list(&c.Subjects, "<subject>"),
		"clients":  list(&c.Clients, "<id>"),
		"issuers":  list(&c.Issuers, "<url>"),
		"via":      list(&c.Via, "<name>"),
		"when": once(func(d *caddyfile.Dispenser) error {
			var source Value
			if err := values(d, "`<expression>`", &source); err != nil {
				return err
			}
			c.When = &source.text
			// Only here is the line known.
			if _, err := compile(source.text); err != nil {
				return d.Errf("when: %w", err)
			}
			return nil
		}),
	}
}

func rateLimitOption(target **RateLimit) option {
	return once(func(d *caddyfile.Dispenser) error {
		limit := new(RateLimit)
		*target = limit
		return values(d, "<count> <window>", &limit.Count, &limit.Window)
	})
}
