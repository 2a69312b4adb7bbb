package mcpauth

import (
	"encoding/json"
	"errors"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddymcpauth/caddy-mcp-auth/frappe"
	"github.com/caddymcpauth/caddy-mcp-auth/jwks"
)

func init() {
	caddy.RegisterModule(new(adminAPI))
}

// adminAPI serves GET /mcp-auth/describe. Caddy builds it before a config's
// handlers, and even when that config then fails, so it holds no state.
type adminAPI struct{}

// CaddyModule returns the Caddy module information.
func (*adminAPI) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "admin.api.mcp_auth", New: func() caddy.Module { return new(adminAPI) }}
}

// Routes implements [caddy.AdminRouter].
func (*adminAPI) Routes() []caddy.AdminRoute {
	return []caddy.AdminRoute{{Pattern: "/mcp-auth/describe", Handler: caddy.AdminHandlerFunc(describe)}}
}

// description has the members of the Mosaic kit's describe(), spelled as there.
type description struct {
	Service     string              `json:"service"`
	Version     *string             `json:"version"`
	Protocol    *string             `json:"protocol"`
	Resource    string              `json:"resource"`
	Issuer      *string             `json:"issuer"`
	MetadataURL *string             `json:"metadataUrl"`
	Issuers     []issuerDescription `json:"issuers"`
}

type issuerDescription struct {
	Issuer  string             `json:"issuer"`
	Preset  string             `json:"preset,omitempty"`
	Keys    *keysDescription   `json:"keys,omitempty"`
	Lookups *lookupDescription `json:"lookups,omitempty"`
}

type keysDescription struct {
	// State is "fixed", "not_fetched", "unavailable", "stale" or "fresh".
	State     string    `json:"state"`
	URI       string    `json:"uri,omitempty"`
	IDs       []string  `json:"ids"`
	FetchedAt time.Time `json:"fetchedAt,omitzero"`
	Fetches   uint64    `json:"fetches"`
	Failures  uint64    `json:"failures"`
	LastError string    `json:"lastError,omitempty"`
}

type lookupDescription struct {
	Lookups  uint64 `json:"lookups"`
	Failures uint64 `json:"failures"`
	// Startup is the state of a Frappe site's start-up checks.
	Startup frappe.Startup `json:"startup,omitempty"`
}

func describe(w http.ResponseWriter, r *http.Request) error {
	if r.Method != http.MethodGet {
		return caddy.APIError{HTTPStatus: http.StatusMethodNotAllowed, Err: errors.New("use GET")}
	}
	all := []description{}
	for _, h := range liveHandlers() {
		d := description{
			Service: h.resource.Name(), Version: orNull(h.health.version), Protocol: orNull(h.health.protocol),
			Resource: h.resource.URL(), MetadataURL: orNull(h.resource.MetadataURL()), Issuers: h.describeIssuers(),
		}
		if servers := h.resource.AuthorizationServers(); servers != nil {
			d.Issuer = &servers[0]
		}
		// Caddy copies a site's handlers for each of its ports.
		if !slices.ContainsFunc(all, func(other description) bool { return reflect.DeepEqual(other, d) }) {
			all = append(all, d)
		}
	}
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(all)
}

func orNull(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

func (h *Handler) describeIssuers() []issuerDescription {
	all := []issuerDescription{}
	for _, state := range h.issuerStates() {
		d := issuerDescription{Issuer: state.url, Preset: state.preset}
		if state.keys != nil {
			d.Keys = describeKeys(*state.keys, state.fixedKeys)
		}
		if stats := state.introspection; stats != nil {
			d.Lookups = &lookupDescription{Lookups: stats.Lookups, Failures: stats.Failures}
		}
		all = append(all, d)
	}
	if h.frappe != nil {
		stats := h.frappe.verifier.Stats()
		all = append(all, issuerDescription{Issuer: h.frappe.site, Lookups: &lookupDescription{stats.Lookups, stats.Failures, stats.Startup}})
	}
	return all
}

func describeKeys(keys jwks.State, fixed bool) *keysDescription {
	d := &keysDescription{URI: keys.URI, IDs: append([]string{}, keys.KeyIDs...), FetchedAt: keys.FetchedAt, Fetches: keys.Fetches, Failures: keys.Failures}
	if keys.LastError != nil {
		d.LastError = keys.LastError.Error()
	}
	switch never := keys.FetchedAt.IsZero(); {
	case fixed:
		d.State = "fixed"
	case never && keys.LastError == nil:
		d.State = "not_fetched"
	case never:
		d.State = "unavailable"
	case keys.LastError != nil:
		d.State = "stale"
	default:
		d.State = "fresh"
	}
	return d
}

var _ caddy.AdminRouter = (*adminAPI)(nil)
