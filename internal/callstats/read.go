package callstats

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxLine is far above a call's line, whose longest texts come from a token of 16 KiB.
	maxLine = 1 << 20
	// maxWindow is twice what zstd needs at level 19.
	maxWindow = 16 << 20
)

// Source says what one file held.
type Source struct {
	Name         string `json:"name"`
	Calls        int64  `json:"calls"`
	OtherLines   int64  `json:"other_lines"`
	DamagedLines int64  `json:"damaged_lines"`
	FirstDamaged int64  `json:"first_damaged_line,omitempty"`
	// CutShort is set when the last line lacks its end.
	CutShort bool `json:"cut_short,omitempty"`
	// Error says why the file was not read to its end.
	Error string `json:"error,omitempty"`
}

// Foreign reports whether the file has lines, but none of a call log.
func (s Source) Foreign() bool { return s.Calls == 0 && s.OtherLines > 0 }

// Read adds a log, which may be compressed with gzip or zstd. Logs may come in any order.
// What goes wrong is in the report.
func (s *Stats) Read(name string, r io.Reader) {
	source := Source{Name: name}
	if err := s.read(&source, r); errors.Is(err, io.ErrUnexpectedEOF) {
		source.Error = "the archive is cut short"
	} else if err != nil {
		source.Error = err.Error()
	}
	s.sources = append(s.sources, source)
}

func (s *Stats) read(source *Source, r io.Reader) error {
	s.raw.Reset(r)
	plain, err := decompress(s.raw)
	if err != nil {
		return err
	}
	defer plain.Close()
	// PowerShell redirects output as UTF-16.
	s.lines.Reset(transform.NewReader(plain, unicode.BOMOverride(transform.Nop)))

	for number := int64(1); ; number++ {
		line, err := s.lines.ReadSlice('\n')
		kind, blank := s.parser.parse(line), len(bytes.TrimSpace(line)) == 0
		for errors.Is(err, bufio.ErrBufferFull) {
			// The start of a line that is too long says nothing about its rest.
			if line, err = s.lines.ReadSlice('\n'); kind != otherLine || looksLikeCall(line, nil) {
				kind, s.parser.time = damagedLine, time.Time{}
			}
			blank = false
		}
		switch {
		case kind == callLine:
			source.Calls++
			s.add(&s.parser.call)
		case kind == damagedLine:
			if source.DamagedLines++; source.FirstDamaged == 0 {
				source.FirstDamaged = number
			}
			s.damaged(s.parser.time)
		case !blank:
			source.OtherLines++
		}
		if err != nil {
			source.CutShort = s.parser.unfinished
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
	}
}

// decompress goes by the first bytes (RFC 1952 2.3.1, RFC 8878 3.1.1 and 3.1.2), since standard input has no name.
func decompress(r *bufio.Reader) (io.ReadCloser, error) {
	magic, err := r.Peek(4)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		return gzip.NewReader(r)
	case bytes.HasPrefix(magic, []byte{0x28, 0xb5, 0x2f, 0xfd}), len(magic) == 4 && magic[0]>>4 == 5 && string(magic[1:]) == "\x2a\x4d\x18":
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, fmt.Errorf("zstd: %w", err)
		}
		return decoder.IOReadCloser(), nil
	default:
		return io.NopCloser(r), nil
	}
}
