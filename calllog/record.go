// Package calllog writes one JSON line for each MCP tool call, with the call's real outcome.
//
// A [Watcher] reads the outcome from the answer as it streams by, a [Record] holds the facts of one
// call, and a [Writer] hands the lines to their destination. No type here has room for arguments,
// results, error texts or tokens.
package calllog

import (
	"math"
	"strconv"
	"time"
	"unicode"
	"unicode/utf8"
)

// Outcome is what became of a call.
type Outcome string

// The outcomes. A line's "ok" is true for the first three, null for Unknown and false for the rest.
const (
	OK            Outcome = "ok"             // The result arrived, without isError.
	InputRequired Outcome = "input_required" // The server needs more from the client first.
	Task          Outcome = "task"           // The server answered with a task handle.
	ToolError     Outcome = "tool_error"     // The result has isError.
	RPCError      Outcome = "rpc_error"      // The answer is a JSON-RPC error.
	Denied        Outcome = "denied"         // A rule or another check refused the call.
	Limited       Outcome = "limited"        // A rate limit refused the call.
	HTTPError     Outcome = "http_error"     // The upstream is down, failed or answered nonsense.
	Aborted       Outcome = "aborted"        // Either side left before the result.
	Unknown       Outcome = "unknown"        // The result travels on another stream, or is compressed.
)

func (o Outcome) ok() string {
	switch o {
	case OK, InputRequired, Task:
		return "true"
	case Unknown, "":
		return "null"
	default:
		return "false"
	}
}

// Caps on the texts that a caller chooses, in bytes. The others come from the config or an issuer.
const (
	maxTool      = 256
	maxUserAgent = 120
	uncapped     = math.MaxInt
)

// Record is one call. Empty strings and a zero Status are written as null.
type Record struct {
	Time    time.Time
	Service string
	Tool    string // Cut to 256 bytes.
	Via     string // "oauth", "trusted_header" or the name of a static token.

	Email, Subject, Client string // Written unless Static.
	Issuer, TraceID        string // Written only when set.

	UserAgent string // Written if Static, cut to 120 bytes.
	Static    bool   // The caller used a static token.
	Query     bool   // That token came in the URL. Written if Static.

	Outcome  Outcome
	Status   int // The HTTP status of the answer.
	Duration time.Duration
}

// AppendJSON appends the record to dst as a JSON object, without a line ending.
func (r *Record) AppendJSON(dst []byte) []byte {
	dst = appendTime(append(dst, `{"ts":`...), r.Time)
	dst = appendText(append(dst, `,"service":`...), r.Service, uncapped)
	dst = appendText(append(dst, `,"event":"tools/call","tool":`...), r.Tool, maxTool)
	dst = appendText(append(dst, `,"via":`...), r.Via, uncapped)
	dst = append(append(dst, `,"ok":`...), r.Outcome.ok()...)
	if r.Static {
		dst = strconv.AppendBool(append(dst, `,"query":`...), r.Query)
		dst = appendText(append(dst, `,"ua":`...), r.UserAgent, maxUserAgent)
	} else {
		dst = appendText(append(dst, `,"email":`...), r.Email, uncapped)
		dst = appendText(append(dst, `,"sub":`...), r.Subject, uncapped)
		dst = appendText(append(dst, `,"azp":`...), r.Client, uncapped)
	}
	if r.Issuer != "" {
		dst = appendText(append(dst, `,"iss":`...), r.Issuer, uncapped)
	}
	dst = appendText(append(dst, `,"outcome":`...), string(r.Outcome), uncapped)
	if dst = append(dst, `,"status":`...); r.Status == 0 {
		dst = append(dst, "null"...)
	} else {
		dst = strconv.AppendInt(dst, int64(r.Status), 10)
	}
	dst = appendMilliseconds(append(dst, `,"ms":`...), r.Duration)
	if r.TraceID != "" {
		dst = appendText(append(dst, `,"trace_id":`...), r.TraceID, uncapped)
	}
	return append(dst, '}')
}

// appendTime adds the milliseconds itself, since the time package has a fast path for plain RFC 3339 only.
func appendTime(dst []byte, t time.Time) []byte {
	dst = t.UTC().AppendFormat(append(dst, '"'), time.RFC3339)
	ms := t.Nanosecond() / int(time.Millisecond)
	return append(dst[:len(dst)-len("Z")], '.', digits[ms/100], digits[ms/10%10], digits[ms%10], 'Z', '"')
}

func appendMilliseconds(dst []byte, d time.Duration) []byte {
	const tenth = time.Millisecond / 10
	tenths := int64(max(d, 0).Round(tenth) / tenth)
	return append(strconv.AppendInt(dst, tenths/10, 10), '.', digits[tenths%10])
}

const digits = "0123456789abcdef"

// appendText appends s as a JSON string whose value has at most limit bytes. Beyond what JSON
// demands, it escapes whatever a terminal or a line reader would act on.
func appendText(dst []byte, s string, limit int) []byte {
	if s == "" {
		return append(dst, "null"...)
	}
	dst = append(dst, '"')
	for {
		n := plainPrefix(s[:min(len(s), limit)])
		dst, s, limit = append(dst, s[:n]...), s[n:], limit-n
		if s == "" {
			break
		}
		r, size := utf8.DecodeRuneInString(s) // An invalid byte becomes U+FFFD.
		if s, limit = s[size:], limit-utf8.RuneLen(r); limit < 0 {
			break
		}
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case unicode.IsControl(r) || r == '\u2028' || r == '\u2029' || unicode.Is(unicode.Bidi_Control, r):
			dst = append(dst, '\\', 'u', digits[r>>12], digits[r>>8&15], digits[r>>4&15], digits[r&15])
		default:
			dst = utf8.AppendRune(dst, r)
		}
	}
	return append(dst, '"')
}

// plainPrefix counts the leading bytes of s that are printable ASCII and need no escape.
func plainPrefix(s string) int {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return i
		}
	}
	return len(s)
}
