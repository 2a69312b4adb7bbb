package jsonrpc

import (
	"encoding/base64"
	"errors"
	"mime"
	"net/http"
	"strings"
)

// CheckHeaders refuses an Mcp-Method or Mcp-Name header that disagrees with the body, since
// whatever routes on the headers would act on another call than the one we judged.
// Absent headers pass: revisions before 2026-07-28 have none.
func (r Request) CheckHeaders(h http.Header) *Error {
	methods, names := h["Mcp-Method"], h["Mcp-Name"]
	switch {
	case len(methods) > 1:
		return &Error{CodeHeaderMismatch, "the Mcp-Method header is repeated"}
	case len(names) > 1:
		return &Error{CodeHeaderMismatch, "the Mcp-Name header is repeated"}
	case len(methods) == 1 && methods[0] != r.Method:
		return &Error{CodeHeaderMismatch, "the Mcp-Method header does not match the body's method"}
	case len(names) == 0:
		return nil
	}
	k, label := nameKey(r.Method)
	if k == keyOther {
		return nil
	}
	name, err := decodeHeader(names[0])
	if err != nil {
		return &Error{CodeHeaderMismatch, "the Mcp-Name header is not valid base64"}
	}
	if name != r.Name {
		return &Error{CodeHeaderMismatch, "the Mcp-Name header does not match the body's " + label}
	}
	return nil
}

// decodeHeader undoes the value encoding of MCP 2026-07-28's Streamable HTTP transport.
func decodeHeader(value string) (string, error) {
	if rest, ok := strings.CutPrefix(value, "=?base64?"); ok {
		if encoded, ok := strings.CutSuffix(rest, "?="); ok {
			decoded, err := base64.StdEncoding.DecodeString(encoded)
			return string(decoded), err
		}
	}
	return value, nil
}

var (
	errEncoding  = errors.New("a compressed body is not accepted: send it without Content-Encoding")
	errMediaType = errors.New("the body needs one Content-Type, application/json")
	errCharset   = errors.New("the body's charset must be utf-8")
)

// CheckMediaType returns an error, to be answered with 415, unless the headers announce
// uncompressed JSON in UTF-8.
func CheckMediaType(h http.Header) error {
	if Compressed(h) {
		return errEncoding
	}
	types := h["Content-Type"]
	if len(types) != 1 {
		return errMediaType
	}
	if types[0] == "application/json" || types[0] == "application/json; charset=utf-8" {
		return nil
	}
	mediaType, params, err := mime.ParseMediaType(types[0])
	// Only some parsers let RFC 2231's charset* override charset.
	if err != nil || mediaType != "application/json" || strings.Contains(types[0], "*") {
		return errMediaType
	}
	if charset, ok := params["charset"]; ok && !strings.EqualFold(charset, "utf-8") && !strings.EqualFold(charset, "utf8") {
		return errCharset
	}
	return nil
}

// Compressed reports whether the body of a request or an answer has a content coding.
func Compressed(h http.Header) bool {
	for _, coding := range h["Content-Encoding"] {
		if coding != "" && !strings.EqualFold(coding, "identity") {
			return true
		}
	}
	return false
}
