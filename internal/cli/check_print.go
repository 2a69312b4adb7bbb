package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/check"
)

// stepLooks has each status's label and its colour as an SGR code.
var stepLooks = map[check.Status]struct{ label, colour string }{
	check.OK:   {"ok  ", "32"},
	check.Note: {"note", "36"},
	check.Skip: {"skip", "2"},
	check.Warn: {"WARN", "1;33"},
	check.Fail: {"FAIL", "1;31"},
}

// stepPrinter prints a check's steps as they end.
type stepPrinter struct {
	out    io.Writer
	colour bool
}

func newStepPrinter(out io.Writer) stepPrinter {
	file, ok := out.(*os.File)
	return stepPrinter{out: out, colour: ok && isTerminalFile(file) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

func (p stepPrinter) paint(colour, text string) string {
	if !p.colour {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

func (p stepPrinter) step(s check.Step) {
	const indent, width = "                    ", 70
	look := stepLooks[s.Status]
	fmt.Fprintf(p.out, "%s  %-12s  %s\n", p.paint(look.colour, look.label), s.Name, s.Detail)

	line := "→"
	for word := range strings.FieldsSeq(s.Fix) {
		if utf8.RuneCountInString(line+word) >= width {
			fmt.Fprintln(p.out, indent+line)
			line = " "
		}
		line += " " + word
	}
	if s.Fix != "" {
		fmt.Fprintln(p.out, indent+line)
	}
	if s.Caddyfile != "" {
		fmt.Fprintln(p.out, indent+"    "+p.paint("1", s.Caddyfile))
	}
}

func (p stepPrinter) summary(report check.Report) error {
	status := check.OK
	if !report.OK {
		status = check.Fail
	}
	_, err := fmt.Fprintf(p.out, "\n%s\n", p.paint(stepLooks[status].colour, report.Summary()))
	return err
}
