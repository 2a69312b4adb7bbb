//go:build linux

// Command bench measures mcp_auth beside a bare reverse_proxy and other
// products, in one run on loopback. docs/performance.md has the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"time"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard"

	_ "github.com/caddymcpauth/caddy-mcp-auth"
)

// asCaddy makes this program run as Caddy, so all Caddy arms are one binary.
const asCaddy = "BENCH_AS_CADDY"

type options struct {
	only     *regexp.Regexp
	arms     *regexp.Regexp
	rounds   int
	slice    time.Duration
	seed     uint64
	profiles string
	chart    string
}

func main() {
	if os.Getenv(asCaddy) != "" {
		caddycmd.Main()
		return
	}
	o := options{only: regexp.MustCompile(""), arms: regexp.MustCompile("")}
	flag.Func("only", "run the workloads that match this `regexp`", compileInto(&o.only))
	flag.Func("arms", "run bare and the arms that match this `regexp`", compileInto(&o.arms))
	flag.IntVar(&o.rounds, "rounds", 9, "how often each arm takes its turn")
	flag.DurationVar(&o.slice, "slice", time.Second, "the length of a turn")
	flag.Uint64Var(&o.seed, "seed", 1, "the seed for people, tool names and payloads")
	flag.StringVar(&o.profiles, "profiles", "", "write a CPU profile of each Caddy arm to this `directory`")
	flag.StringVar(&o.chart, "chart", "", "draw the RS256 workload in this SVG `file`")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func compileInto(target **regexp.Regexp) func(string) error {
	return func(expr string) (err error) {
		*target, err = regexp.Compile(expr)
		return err
	}
}

func run(o options) error {
	if o.rounds < 1 || o.slice <= 0 {
		return errors.New("-rounds and -slice must be above 0")
	}
	l, err := newLab(o)
	if err != nil {
		return err
	}
	defer l.close()

	for _, w := range workloads {
		if !o.only.MatchString(w.name) {
			continue
		}
		results, err := l.measure(w)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		printResults(w, results)
		if o.chart != "" && w.name == chartWorkload {
			if err := os.WriteFile(o.chart, chart(results), 0o644); err != nil { //nolint:gosec // A picture for the docs.
				return err
			}
		}
	}
	for _, m := range memoryWorkloads {
		if o.only.MatchString(m.name) {
			if err := l.measureMemory(m); err != nil {
				return fmt.Errorf("%s: %w", m.name, err)
			}
		}
	}
	return nil
}
