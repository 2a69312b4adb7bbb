package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/spf13/cobra"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/callstats"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/inert"
)

func callsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "calls [<file>...]",
		Short: "Sums up call logs",
		Long: `Shows calls, failures and latency by tool, person, client and day, and says
whether seven days have passed since a query token was last used.

Reads the files, in any order, or else standard input ("-"). They may be
compressed with gzip or zstd, and may come from the Mosaic MCP kit. Other lines
are counted and skipped. Times are in UTC.

The exit status is 1 if a file cannot be read to its end, or if there are lines
but none is a call.`,
		Example: "  caddy mcp-auth calls --since 7d /var/log/caddy/calls*\n  journalctl -u caddy | caddy mcp-auth calls",
	}
	asJSON := jsonFlag(cmd)
	sinceText := cmd.Flags().String("since", "", "Count only calls since then: 36h, 7d, 2027-01-31 or 2027-01-31T08:00:00+01:00")
	top := cmd.Flags().Uint("top", 10, "Rows to show of each table; 0 for all, as --json has")
	cmd.RunE = func(cmd *cobra.Command, names []string) (err error) {
		now, since := time.Now(), time.Time{}
		if cmd.Flags().Changed("since") {
			if since, err = parseSince(*sinceText, now); err != nil {
				return err
			}
		}
		if len(names) == 0 {
			if isTerminalFile(os.Stdin) {
				return errors.New("name the call log's files, or pipe it in")
			}
			names = []string{"-"}
		}
		// Reading makes no garbage, but printing full tables does, and would double the peak.
		debug.SetGCPercent(10)
		stats := callstats.New(now, since)
		if err := readCallLogs(stats, names); err != nil {
			return err
		}
		report := stats.Report()
		if *asJSON {
			err = printJSON(cmd, report)
		} else {
			err = printCalls(cmd.OutOrStdout(), report, *top)
		}
		if err != nil {
			return err
		}
		return callsFailure(report)
	}
	return cmd
}

func parseSince(text string, now time.Time) (time.Time, error) {
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if since, err := time.Parse(layout, text); err == nil {
			return since, nil
		}
	}
	if ago, err := caddy.ParseDuration(text); err == nil && ago > 0 {
		return now.Add(-ago), nil
	}
	return time.Time{}, fmt.Errorf("--since %q: write a duration (36h, 7d), a date (2027-01-31) or a time (2027-01-31T08:00:00+01:00)", text)
}

func readCallLogs(stats *callstats.Stats, names []string) error {
	// Look at every file first, so that a mistyped name costs no wait.
	var (
		infos    []fs.FileInfo
		distinct []string
	)
	for _, name := range names {
		info, err := os.Stat(name)
		if name == "-" {
			info, err = os.Stdin.Stat()
		}
		switch {
		case err != nil:
			return errors.New(inert.Text(err.Error()))
		case info.IsDir():
			return fmt.Errorf("%s is a directory; name the files in it", inert.Text(name))
		// Patterns that overlap must not count a file twice.
		case !slices.ContainsFunc(infos, func(seen fs.FileInfo) bool { return os.SameFile(seen, info) }):
			infos, distinct = append(infos, info), append(distinct, name)
		}
	}
	progress := startReadProgress(os.Stderr, infos)
	defer progress.stop()
	for _, name := range distinct {
		if name == "-" {
			stats.Read("standard input", io.TeeReader(os.Stdin, progress))
			continue
		}
		file, err := os.Open(name)
		if err != nil {
			return errors.New(inert.Text(err.Error()))
		}
		stats.Read(name, io.TeeReader(file, progress))
		file.Close()
	}
	return nil
}

func callsFailure(report *callstats.Report) error {
	var skipped int64
	for _, source := range report.Sources {
		if source.Error != "" {
			return errors.New(inert.Text("the report is incomplete: " + source.Name + ": " + source.Error))
		}
		skipped += source.OtherLines + source.DamagedLines
	}
	if report.Calls+report.Earlier == 0 && skipped > 0 {
		return errors.New(`no call could be read: a call log has one JSON object on each line, with "event":"tools/call" and ` +
			`an RFC 3339 "ts", and is plain text, gzip or zstd`)
	}
	return nil
}
