package check

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
)

const (
	clientName    = "caddy-mcp-auth-check"
	modernVersion = "2026-07-28" // No sessions; each request says who sends it.
	legacyVersion = "2025-11-25" // The last revision with initialize.
	sessionHeader = "Mcp-Session-Id"
)

// generation is the kind of handshake that a server answered.
type generation int

const (
	noHandshake generation = iota
	modern
	legacy
	httpSSE
)

type implementation struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

var self = implementation{Name: clientName, Version: "1"}

type request struct {
	JSONRPC string `json:"jsonrpc"`
	ID      int    `json:"id,omitzero"`
	Method  string `json:"method"`
	Params  params `json:"params,omitzero"`
}

// params has the parameters of every method that the check uses.
type params struct {
	ProtocolVersion string          `json:"protocolVersion,omitzero"`
	Capabilities    *struct{}       `json:"capabilities,omitzero"`
	ClientInfo      implementation  `json:"clientInfo,omitzero"`
	Notifications   map[string]bool `json:"notifications,omitzero"`
	Meta            requestMeta     `json:"_meta,omitzero"`
}

type requestMeta struct {
	Version      string         `json:"io.modelcontextprotocol/protocolVersion"`
	Client       implementation `json:"io.modelcontextprotocol/clientInfo"`
	Capabilities struct{}       `json:"io.modelcontextprotocol/clientCapabilities"`
}

// greeting is the result of initialize or of server/discover.
type greeting struct {
	ProtocolVersion   string         `json:"protocolVersion"`
	SupportedVersions []string       `json:"supportedVersions"`
	ServerInfo        implementation `json:"serverInfo"`
	Meta              struct {
		ServerInfo implementation `json:"io.modelcontextprotocol/serverInfo"`
	} `json:"_meta"`
	Capabilities struct {
		Tools *struct {
			ListChanged bool `json:"listChanged"`
		} `json:"tools"`
	} `json:"capabilities"`
}

// client is just enough of an MCP client for a handshake and a tool list. All
// its requests go to one URL. Call end when done with it.
type client struct {
	w      *walk
	url    string
	header http.Header // on every request

	generation       generation
	greeting         greeting
	version, session string
	lastID           int
}

func (w *walk) client(token string) *client {
	c := &client{w: w, url: w.target.String(), header: http.Header{}}
	if token != "" {
		c.header.Set("Authorization", "Bearer "+token)
	}
	return c
}

// handshake tries the generations from the newest down, as the transport
// specification describes under "Backward Compatibility". It returns the answer
// that decided.
func (c *client) handshake(ctx context.Context) *answer {
	c.version = modernVersion
	a := c.call(ctx, "server/discover", params{})
	if c.greeted(a) && slices.Contains(c.greeting.SupportedVersions, modernVersion) {
		c.generation = modern
		return a
	}
	if a.status == 0 || a.status == http.StatusUnauthorized {
		return a
	}

	c.version = ""
	c.end(ctx) // Some servers open a session even for a request that they refuse.
	a = c.call(ctx, "initialize", params{ProtocolVersion: legacyVersion, Capabilities: &struct{}{}, ClientInfo: self})
	if c.greeted(a) && c.greeting.ProtocolVersion != "" {
		c.version = c.greeting.ProtocolVersion
		// The first request within the session shows whether the session holds.
		if ready := c.post(ctx, request{Method: "notifications/initialized"}, nil); !ready.accepted() {
			return ready
		}
		c.generation = legacy
		return a
	}
	if !slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed}, a.status) {
		return a
	}

	stream := c.get(ctx, theEndpoint)
	if stream.isStream() && stream.err == nil {
		c.generation = httpSSE
	}
	if c.generation == httpSSE || stream.timedOut() || stream.status == http.StatusUnauthorized {
		return stream
	}
	return a
}

func (c *client) greeted(a *answer) bool {
	c.greeting = greeting{}
	return a.hasResult() && json.Unmarshal(a.rpc.Result, &c.greeting) == nil
}

func (c *client) call(ctx context.Context, method string, p params) *answer {
	return c.ask(ctx, method, p, aResponse)
}

func (c *client) ask(ctx context.Context, method string, p params, until awaited) *answer {
	c.lastID++
	return c.post(ctx, request{ID: c.lastID, Method: method, Params: p}, until)
}

func (c *client) post(ctx context.Context, req request, until awaited) *answer {
	header := http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	if c.version == modernVersion {
		req.Params.Meta = requestMeta{Version: modernVersion, Client: self}
		header.Set("Mcp-Method", req.Method)
	}
	req.JSONRPC = "2.0"
	body, err := json.Marshal(req)
	if err != nil {
		return &answer{err: err}
	}
	return c.send(ctx, http.MethodPost, header, body, until)
}

func (c *client) get(ctx context.Context, until awaited) *answer {
	return c.send(ctx, http.MethodGet, http.Header{"Accept": {"text/event-stream"}}, nil, until)
}

func (c *client) send(ctx context.Context, method string, header http.Header, body []byte, until awaited) *answer {
	maps.Copy(header, c.header)
	if c.version != "" {
		header.Set("MCP-Protocol-Version", c.version)
	}
	if c.session != "" {
		header.Set(sessionHeader, c.session)
	}
	a := c.w.exchange(ctx, method, c.url, header, body, until)
	c.session = cmp.Or(c.session, a.header.Get(sessionHeader))
	return a
}

// end deletes the session, even after an interrupt. It returns nil if there is none.
func (c *client) end(ctx context.Context) *answer {
	if c.session == "" {
		return nil
	}
	defer func() { c.session = "" }()
	return c.send(context.WithoutCancel(ctx), http.MethodDelete, http.Header{}, nil, nil)
}
