package wellknown

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"
)

// probeShared is how long one answer of the upstream serves all who ask, so
// that anonymous health checks cannot put load on it.
const probeShared = time.Second

// HealthConfig describes a health answer.
type HealthConfig struct {
	Resource *Resource
	// Version and Protocol are the server's own version and its MCP revision.
	Version, Protocol string
	// QueryTokens says whether static tokens are accepted in the query.
	QueryTokens bool
	// Fields are further members, as JSON values.
	Fields map[string]json.RawMessage
}

// Probe asks an upstream for its health and returns the body of its answer.
type Probe func() ([]byte, error)

// Health answers health checks.
type Health struct {
	own    HealthConfig
	static Document

	mu      sync.Mutex
	expires time.Time
	status  int
	probed  Document
}

type healthHead struct {
	Status   string          `json:"status"`
	Service  string          `json:"service"`
	Version  json.RawMessage `json:"version"`
	Protocol json.RawMessage `json:"protocol"`
	Auth     healthAuth      `json:"auth"`
}

type healthAuth struct {
	OAuth    bool    `json:"oauth"`
	Issuer   *string `json:"issuer"`
	Resource string  `json:"resource"`
	Query    bool    `json:"query"`
}

var healthMembers = []string{"status", "service", "version", "protocol", "auth"}

// NewHealth checks cfg and renders the answer.
func NewHealth(cfg HealthConfig) (*Health, error) {
	for name, value := range cfg.Fields {
		if slices.Contains(healthMembers, name) {
			return nil, fmt.Errorf("field %s: every health answer already has this member; choose another name", name)
		}
		if !json.Valid(value) {
			return nil, fmt.Errorf("field %s: the value is not JSON", name)
		}
	}
	h := &Health{own: cfg}
	h.static = h.render("ok", nil)
	return h, nil
}

// Serve writes the answer. With a probe, the members of the upstream's JSON
// object fill in what is not configured, and a failure gives 503.
func (h *Health) Serve(w http.ResponseWriter, probe Probe) {
	status, document := http.StatusOK, h.static
	if probe != nil {
		status, document = h.ask(probe)
	}
	document.write(w, status, "no-store")
}

func (h *Health) ask(probe Probe) (int, Document) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Now().Before(h.expires) {
		return h.status, h.probed
	}
	body, err := probe()
	h.expires = time.Now().Add(probeShared)
	if err != nil {
		h.status, h.probed = http.StatusServiceUnavailable, h.render("unavailable", nil)
		return h.status, h.probed
	}
	var upstream map[string]json.RawMessage
	_ = json.Unmarshal(body, &upstream) // A plain "ok" is healthy, and has no members.
	h.status, h.probed = http.StatusOK, h.render("ok", upstream)
	return h.status, h.probed
}

// render cannot fail: every raw value in it has been parsed before.
func (h *Health) render(status string, upstream map[string]json.RawMessage) Document {
	either := func(own, name string) json.RawMessage {
		if own == "" {
			return upstream[name]
		}
		quoted, _ := json.Marshal(own)
		return quoted
	}
	resource := h.own.Resource
	head := healthHead{
		Status: status, Service: resource.Name(),
		Version: either(h.own.Version, "version"), Protocol: either(h.own.Protocol, "protocol"),
		Auth: healthAuth{Resource: resource.URL(), Query: h.own.QueryTokens},
	}
	if servers := resource.AuthorizationServers(); len(servers) > 0 {
		head.Auth.OAuth, head.Auth.Issuer = true, &servers[0]
	}
	document, _ := json.Marshal(head)

	fields := map[string]json.RawMessage{}
	maps.Copy(fields, upstream)
	maps.Copy(fields, h.own.Fields)
	for _, name := range healthMembers {
		delete(fields, name)
	}
	if len(fields) == 0 {
		return document
	}
	tail, _ := json.Marshal(fields)
	return slices.Concat(document[:len(document)-1], []byte{','}, tail[1:])
}
