package mcpauth

import (
	"maps"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
)

// option parses one line of a block; d stands on the option's name. Errors do
// not quote arguments, as the dispenser's own do, since those may be secrets.
type option struct {
	parse   func(d *caddyfile.Dispenser) error
	repeats bool
}

// block is the options of a Caddyfile block, by name.
type block map[string]option

// parse reads the block that follows, if there is one.
func (b block) parse(d *caddyfile.Dispenser, name string) error {
	seen := map[string]bool{}
	for nesting := d.Nesting(); d.NextBlock(nesting); {
		key := d.Val()
		o, known := b[key]
		switch {
		case key == "{":
			return d.Errf("%s: this option takes no block", name)
		case !known:
			return d.Errf("%s: unknown option %q; the options are %s", name, key, strings.Join(slices.Sorted(maps.Keys(b)), ", "))
		case seen[key] && !o.repeats:
			return d.Errf("%s: %s is given twice; keep one line", name, key)
		}
		seen[key] = true
		if err := o.parse(d); err != nil {
			return err
		}
	}
	return nil
}

func once(parse func(*caddyfile.Dispenser) error) option { return option{parse: parse} }

func repeated(parse func(*caddyfile.Dispenser) error) option {
	return option{parse: parse, repeats: true}
}

// values reads exactly one argument into each target; usage names them.
func values(d *caddyfile.Dispenser, usage string, targets ...*Value) error {
	name, args := d.Val(), d.RemainingArgs()
	if len(args) != len(targets) {
		return usageError(d, name, usage)
	}
	for i, target := range targets {
		*target = Text(args[i])
	}
	return nil
}

func usageError(d *caddyfile.Dispenser, name, usage string) error {
	return d.Errf("%s: wrong number of values (an unset {$VARIABLE} counts as none); write: %s", name, strings.TrimSpace(name+" "+usage))
}

func value(target *Value, usage string) option {
	return once(func(d *caddyfile.Dispenser) error { return values(d, usage, target) })
}

func list(target *List, usage string) option {
	return once(func(d *caddyfile.Dispenser) error {
		name := d.Val()
		if *target = d.RemainingArgs(); len(*target) == 0 {
			return usageError(d, name, usage+"...")
		}
		return nil
	})
}

func flag(target *bool) option {
	return once(func(d *caddyfile.Dispenser) error {
		*target = true
		return values(d, "")
	})
}
