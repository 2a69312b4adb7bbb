package mcpauth

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/go-json-experiment/json/jsontext"
)

// Token is a static bearer token, for automations and emergencies.
type Token struct {
	// The name that logs and the upstream see.
	Name Value `json:"name,omitzero"`

	// The token, 16 characters or more, or `sha256:<hex>` of it. A token whose
	// secret is empty is dropped with a warning.
	Secret Value `json:"secret,omitzero"`

	// The token's scopes and groups, for rules and for the upstream.
	Scopes List `json:"scopes,omitzero"`
	Groups List `json:"groups,omitzero"`

	// Passed to the upstream, which decides what they allow.
	Instances List `json:"instances,omitzero"`
	Write     bool `json:"write,omitempty"`
}

// Health is the public health answer.
type Health struct {
	// Guard the health path like any other.
	Off bool `json:"off,omitempty"`

	// Default: /health.
	Path Value `json:"path,omitzero"`

	// The server's version and its MCP revision. Default: null.
	Version  Value `json:"version,omitzero"`
	Protocol Value `json:"protocol,omitzero"`

	// Further members of the answer, of any JSON type.
	Fields map[string]json.RawMessage `json:"fields,omitempty"`

	// A path at which to ask the upstream as well. Its JSON members are merged
	// into the answer, and its failure gives 503.
	Upstream Value `json:"upstream,omitzero"`
}

// CallLog says where the line for each tool call goes.
type CallLog struct {
	// Write no call log.
	Off bool `json:"off,omitempty"`

	// Any Caddy log writer. Default: stdout.
	WriterRaw json.RawMessage `json:"writer,omitempty" caddy:"namespace=caddy.logging.writers inline_key=output"`
}

// mayBeNull matches the places where null is as harmless as an empty value, or
// is not ours to judge.
var mayBeNull = regexp.MustCompile(`^/(allowed_origins|tokens/\d+/secret$|frappe/|health/fields/|call_log/writer/)`)

// UnmarshalJSON refuses null, which would pass for an absent option. It is what
// tools such as jq make of an unset variable.
func (h *Handler) UnmarshalJSON(data []byte) error {
	decoder := jsontext.NewDecoder(bytes.NewReader(data), jsontext.AllowDuplicateNames(true))
	for {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			type options Handler // without this method
			return caddy.StrictUnmarshalJSON(data, (*options)(h))
		}
		if err != nil {
			return err
		}
		if token.Kind() != 'n' {
			continue
		}
		if at := string(decoder.StackPointer()); !mayBeNull.MatchString(at) {
			return fmt.Errorf("%s: is null; give it a value, or remove the option", strings.TrimPrefix(at, "/"))
		}
	}
}
