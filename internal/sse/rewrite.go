package sse

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"sync"
)

// ErrEventTooLarge is a [Rewriter]'s error for an event over its limit.
var ErrEventTooLarge = errors.New("an event is too large to be read")

// Rewriter passes a stream on event by event, and lets a function replace each
// event's data. An event goes out with the write that completes it. After an
// error, nothing more does.
type Rewriter struct {
	Out io.Writer
	// Limit is the size of the largest event, in bytes.
	Limit int
	// Rewrite gets each event that has data, and may ask s for its type. It
	// returns the new data, or nil to keep the event byte for byte. It must not
	// keep data.
	Rewrite func(s *Splitter, data []byte) ([]byte, error)
	// FirstOnly passes everything on as it is after the first event with data,
	// or once that event is over the limit.
	FirstOnly bool

	split   Splitter
	held    *bytes.Buffer // nil between events, so that an idle stream keeps no buffer
	begun   bool
	passing bool
	err     error
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// maxPooled is the size of the largest buffer that is reused.
const maxPooled = 4 << 20

// Held returns how many bytes of an unfinished event are waiting.
func (r *Rewriter) Held() int {
	if r.held == nil {
		return 0
	}
	return r.held.Len()
}

func (r *Rewriter) Write(p []byte) (int, error) {
	size := len(p)
	for len(p) > 0 && r.err == nil && !r.passing {
		kind, _, rest := r.split.Next(p)
		if r.held == nil {
			r.held = buffers.Get().(*bytes.Buffer)
		}
		r.held.Write(p[:len(p)-len(rest)])
		p = rest
		switch {
		case r.held.Len() <= r.Limit:
			if kind == End || r.split.BetweenEvents() {
				r.err = r.emit()
			}
		case r.FirstOnly:
			r.passing = true
			r.err = r.emit()
		default:
			r.held, r.err = nil, ErrEventTooLarge
		}
	}
	if len(p) > 0 && r.err == nil {
		_, r.err = r.Out.Write(p)
	}
	if r.err != nil {
		return 0, r.err
	}
	return size, nil
}

// Close handles a last event that lacks its blank line. The standard drops
// such an event, but some clients read it.
func (r *Rewriter) Close() error {
	if r.err == nil && r.held != nil {
		r.err = r.emit()
	}
	return r.err
}

func (r *Rewriter) emit() error {
	held, event := r.held, r.held.Bytes()
	r.held = nil
	if held.Cap() <= maxPooled {
		defer buffers.Put(held)
		defer held.Reset()
	}
	fields := event
	if !r.begun { // Later on, a mark is part of a field's name.
		r.begun, fields = true, bytes.TrimPrefix(event, []byte(byteOrderMark))
	}
	if data := dataOf(fields); len(data) > 0 && !r.passing {
		r.passing = r.FirstOnly
		replacement, err := r.Rewrite(&r.split, data)
		if err != nil {
			return err
		}
		if replacement != nil {
			event = replaceData(fields, replacement)
		}
	}
	_, err := r.Out.Write(event)
	return err
}

// dataOf returns an event's data, without a copy where that is one line.
func dataOf(event []byte) (data []byte) {
	split := Splitter{state: lineStart}
	for len(event) > 0 {
		var piece []byte
		if _, piece, event = split.Next(event); len(data) == 0 {
			data = slices.Clip(piece)
		} else {
			data = append(data, piece...)
		}
	}
	return data
}

// replaceData keeps an event's other lines, and gives it new data.
func replaceData(event, data []byte) []byte {
	out := make([]byte, 0, len(data)+128)
	for line := range lines(event) {
		if bytes.HasPrefix(line, []byte(byteOrderMark)) {
			continue // Clients ignore it here, but would read it if it came first.
		}
		if name, _, _ := bytes.Cut(line, []byte{':'}); len(line) > 0 && string(name) != "data" {
			out = append(append(out, line...), '\n')
		}
	}
	for line := range lines(data) {
		out = append(append(append(out, "data: "...), line...), '\n')
	}
	return append(out, '\n')
}

// lines splits at each CR and each LF.
func lines(text []byte) func(yield func([]byte) bool) {
	return func(yield func([]byte) bool) {
		for {
			n := lineLength(text)
			if !yield(text[:n]) || n == len(text) {
				return
			}
			text = text[n+1:]
		}
	}
}
