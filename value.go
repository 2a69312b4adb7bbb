package mcpauth

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/caddyserver/caddy/v2"
	"github.com/dustin/go-humanize"
)

// Value is one setting: literal text, or one whole {env.NAME} or
// {file./absolute/path} that is read when the config loads. In JSON it is a
// string or a number. Unlike a string, it knows "absent" from "empty", so that
// an unset variable cannot pass for a default.
type Value struct {
	text string
	set  bool
}

// Text returns the Value that holds s.
func Text(s string) Value { return Value{text: s, set: true} }

// MarshalJSON implements [json.Marshaler].
func (v Value) MarshalJSON() ([]byte, error) { return json.Marshal(v.text) }

// UnmarshalJSON implements [json.Unmarshaler].
func (v *Value) UnmarshalJSON(data []byte) error {
	*v = Value{set: true}
	if data[0] == '-' || unicode.IsDigit(rune(data[0])) {
		v.text = string(data)
		return nil
	}
	return json.Unmarshal(data, &v.text)
}

// List is a setting with several values. An item that is a placeholder is
// split on commas and white space.
type List []string

// maxSettingFile is the size of the largest file that a setting may name.
const maxSettingFile = 1 << 20

const byteOrderMark = "\uFEFF"

var (
	wholePlaceholder = regexp.MustCompile(`^\{(env|file)\.([^{}]+)\}$`)
	anyPlaceholder   = regexp.MustCompile(`\{[^{}\s"]+\}`)
)

// settings turns Values into plain values. It keeps the first mistake, so that
// a config can be read top to bottom and checked once. No error quotes a
// literal value, which may be a secret.
type settings struct {
	path string
	err  *error
}

func newSettings() settings { return settings{err: new(error)} }

// in returns the settings of a nested block.
func (s settings) in(block string) settings { return settings{s.path + block + ": ", s.err} }

// check records err, if there is one, as a mistake in this block.
func (s settings) check(err error) {
	if err != nil && *s.err == nil {
		*s.err = fmt.Errorf("%s%w", s.path, err)
	}
}

func (s settings) fail(option, format string, args ...any) {
	s.in(option).check(fmt.Errorf(format, args...))
}

// exact returns a value as it stands, and false where it is absent or names a
// variable or file that does not exist.
func (s settings) exact(option string, v Value) (string, bool) {
	match := wholePlaceholder.FindStringSubmatch(v.text)
	switch {
	case match == nil && anyPlaceholder.MatchString(v.text):
		s.fail(option, "the value holds a placeholder that is not read at load; make the whole value one {env.NAME} or {file./absolute/path}")
	case match == nil:
		return v.text, v.set
	case match[1] == "env":
		return os.LookupEnv(match[2])
	case !filepath.IsAbs(match[2]):
		s.fail(option, "%s is a relative path; write {file./absolute/path}", v.text)
	default:
		content, err := readSettingFile(match[2])
		if !errors.Is(err, fs.ErrNotExist) {
			s.in(option).check(err)
		}
		return string(content), err == nil
	}
	return "", false
}

func readSettingFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxSettingFile+1))
	if len(content) > maxSettingFile {
		return nil, fmt.Errorf("%s is larger than 1 MiB; check the path", path)
	}
	return content, err
}

// mayBeEmpty returns a value without the white space, or byte order mark, that
// editors and shells leave around it.
func (s settings) mayBeEmpty(option string, v Value) string {
	text, _ := s.exact(option, v)
	return strings.TrimSpace(strings.TrimPrefix(text, byteOrderMark))
}

// text returns an optional value: "" when absent, a mistake when empty.
func (s settings) text(option string, v Value) string {
	text := s.mayBeEmpty(option, v)
	if v.set && text == "" {
		s.empty(option, v.text)
	}
	return text
}

// required is text for an option that must be there; want describes it.
func (s settings) required(option string, v Value, want string) string {
	if !v.set {
		s.fail(option, "missing; set it to %s", want)
	}
	return s.text(option, v)
}

func (s settings) empty(option, source string) {
	if wholePlaceholder.MatchString(source) {
		s.fail(option, "%s is empty or does not exist; give it a value, or remove the option", source)
	} else {
		s.fail(option, "is empty; give it a value, or remove the option")
	}
}

// list returns an optional list: nil when absent, a mistake when it or one of
// its items is empty.
func (s settings) list(option string, l List) []string {
	if l != nil && len(l) == 0 {
		s.empty(option, "")
	}
	var items []string
	for _, item := range l {
		more := s.items(option, item)
		if len(more) == 0 {
			s.empty(option, item)
		}
		items = append(items, more...)
	}
	return items
}

func (s settings) items(option, item string) []string {
	text := s.mayBeEmpty(option, Text(item))
	if text == "" || wholePlaceholder.MatchString(item) {
		return strings.FieldsFunc(text, func(c rune) bool { return c == ',' || unicode.IsSpace(c) })
	}
	if strings.HasSuffix(text, ",") {
		s.fail(option, "a value ends in a comma; separate values with spaces alone")
	}
	return []string{text}
}

// noCommas is for lists in which a comma can only be meant as a separator.
// Groups and subjects are not such: they may be LDAP names.
func (s settings) noCommas(option string, items []string) {
	if slices.ContainsFunc(items, func(item string) bool { return strings.Contains(item, ",") }) {
		s.fail(option, "a value has a comma; separate values with spaces alone")
	}
}

// duration returns a positive duration, or 0 when absent.
func (s settings) duration(option string, v Value) time.Duration {
	d := s.durationOrZero(option, v)
	if d == nil {
		return 0
	}
	if *d == 0 {
		s.fail(option, "must be longer than 0; remove the option for its default")
	}
	return *d
}

// durationOrZero returns a duration for which 0 has a meaning, or nil when absent.
func (s settings) durationOrZero(option string, v Value) *time.Duration {
	text := s.text(option, v)
	if text == "" {
		return nil
	}
	d, err := caddy.ParseDuration(text)
	// Elsewhere in Caddy's JSON a number is nanoseconds. A small one is a
	// forgotten unit.
	if n, notNumber := strconv.ParseInt(text, 10, 64); notNumber == nil && n >= int64(time.Millisecond) {
		d, err = time.Duration(n), nil
	}
	if err != nil || d < 0 {
		s.fail(option, "not a duration; write it with a unit, like 30s or 10m")
	}
	return &d
}

// size returns a number of bytes from 1 to limit, or 0 when absent.
func (s settings) size(option string, v Value, limit uint64) int64 {
	text := s.text(option, v)
	if text == "" {
		return 0
	}
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > limit {
		s.fail(option, "not a size from 1 byte to %s; write it like 4MiB", humanize.IBytes(limit))
	}
	return int64(n)
}
