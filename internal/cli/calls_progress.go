package cli

import (
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

const readProgressInterval = 200 * time.Millisecond

func isTerminalFile(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// readProgress counts the bytes written to it, on one line of a terminal.
type readProgress struct {
	terminal    *os.File // nil when nobody watches
	done, total uint64   // total is 0 when a pipe is among the files
	shownAt     time.Time
	width       int
}

func startReadProgress(out *os.File, files []fs.FileInfo) *readProgress {
	p := &readProgress{shownAt: time.Now()}
	if isTerminalFile(out) {
		p.terminal = out
	}
	for _, file := range files {
		if !file.Mode().IsRegular() {
			p.total = 0
			break
		}
		p.total += uint64(file.Size())
	}
	return p
}

func (p *readProgress) Write(read []byte) (int, error) {
	p.done += uint64(len(read))
	if p.terminal != nil && time.Since(p.shownAt) >= readProgressInterval {
		text := "Reading: " + humanize.IBytes(p.done)
		if p.total >= p.done { // A live log grows.
			text += fmt.Sprintf(" of %s (%d%%)", humanize.IBytes(p.total), 100*p.done/max(p.total, 1))
		}
		p.show(text)
	}
	return len(read), nil
}

// show overwrites the line with spaces, which every terminal understands.
func (p *readProgress) show(text string) {
	fmt.Fprintf(p.terminal, "\r%-*s\r", p.width, text)
	p.shownAt, p.width = time.Now(), len(text)
}

func (p *readProgress) stop() {
	if p.width > 0 {
		p.show("")
	}
}
