package verify

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/fetch"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/lookup"
	"github.com/caddymcpauth/caddy-mcp-auth/wellknown"
)

const (
	maxAnswerBytes = 256 << 10
	metadataTTL    = 10 * time.Minute
)

// Answers that hold no claims.
var (
	errInactive    = errors.New("the token is not active")
	errTokenType   = errors.New("the issuer does not introspect this type of token")
	errCredentials = errors.New("the issuer refused the client's credentials")
)

// endpoint speaks RFC 7662, or Google's tokeninfo in its place. Its errors quote
// nothing of an answer, which may repeat the token.
type endpoint struct {
	cfg       IntrospectionConfig
	tokenInfo bool
	issuer    string
	client    fetch.Client

	// located shares and caches the search in the metadata, one at a time.
	located    *lookup.Table[string]
	advertised string
}

func newEndpoint(issuer, tokenInfo string, cfg IntrospectionConfig) (*endpoint, error) {
	cfg.URL = cmp.Or(cfg.URL, tokenInfo)
	e := &endpoint{
		cfg: cfg, tokenInfo: tokenInfo != "", issuer: issuer,
		client: fetch.Client{Timeout: cfg.Timeout, MaxBytes: maxAnswerBytes, AllowHTTP: cfg.AllowHTTP, Transport: cfg.Transport},
	}
	e.located = lookup.New(lookup.Config[string]{Ask: e.locate, TTL: metadataTTL, Timeout: cfg.Timeout})
	switch {
	case e.tokenInfo && cfg.ClientID+cfg.ClientSecret != "":
		return nil, errors.New("introspection: tokeninfo takes no client_id or client_secret; remove them")
	case !e.tokenInfo && (cfg.ClientID == "" || cfg.ClientSecret == ""):
		return nil, errors.New("introspection: needs client_id and client_secret; register a confidential client for this server at the issuer")
	}
	if err := fetch.CheckURL(cmp.Or(cfg.URL, issuer), cfg.AllowHTTP); err != nil {
		return nil, fmt.Errorf("introspection: %w", err)
	}
	return e, nil
}

// locate falls back on the last URL that it found: the metadata may be down alone.
func (e *endpoint) locate(ctx context.Context, issuer string) (lookup.Answer[string], error) {
	meta, err := wellknown.IssuerFinder{
		Timeout: e.cfg.Timeout, AllowHTTP: e.cfg.AllowHTTP, Transport: e.cfg.Transport, Require: e.checkAdvertised,
	}.Find(ctx, issuer)
	if err == nil {
		e.advertised = meta.IntrospectionEndpoint
	} else if e.advertised == "" {
		return lookup.Answer[string]{}, err
	}
	return lookup.Answer[string]{Value: e.advertised, Good: true}, nil
}

func (e *endpoint) checkAdvertised(meta *wellknown.IssuerMetadata) error {
	target := meta.IntrospectionEndpoint
	if target == "" {
		return errors.New("it has no introspection_endpoint; write the URL after introspection")
	}
	if err := fetch.CheckURL(target, e.cfg.AllowHTTP); err != nil {
		return fmt.Errorf("its introspection_endpoint: %w", err)
	}
	if !e.cfg.AllowHTTP && strings.HasPrefix(e.issuer, "https:") && !strings.HasPrefix(target, "https:") {
		return errors.New("its introspection_endpoint leaves https; write the URL after introspection if that is meant")
	}
	return nil
}

// ask returns the claims of an active token.
func (e *endpoint) ask(ctx context.Context, token string) (claims, error) {
	req, err := e.request(ctx, token)
	if err != nil {
		return nil, err
	}
	resp, err := e.client.Do(req)
	if err != nil {
		return nil, err
	}
	var c claims
	// The decoder would replace invalid bytes, and two subjects would become one.
	if !utf8.Valid(resp.Body) || json.Unmarshal(resp.Body, &c) != nil {
		c = nil
	}
	if e.tokenInfo {
		return readTokenInfo(resp.Status, c)
	}
	return readIntrospection(resp.Status, c)
}

func (e *endpoint) request(ctx context.Context, token string) (_ *http.Request, err error) {
	target, form := e.cfg.URL, ""
	if target == "" {
		if target, err = e.located.Get(ctx, e.issuer); err != nil {
			return nil, err
		}
	}
	if !e.tokenInfo {
		form = url.Values{"token": {token}, "token_type_hint": {"access_token"}}.Encode()
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, target, strings.NewReader(form))
	if err != nil {
		return nil, errors.New("the introspection URL is not valid")
	}
	req.Header = http.Header{
		"Accept": {"application/json"}, "Content-Type": {"application/x-www-form-urlencoded"}, "User-Agent": {"caddy-mcp-auth"},
		// An entry without a value is not sent. It lets net/http try again when
		// the issuer closes an idle connection just as it is reused.
		"Idempotency-Key": nil,
	}
	if e.tokenInfo {
		req.Header.Set("Authorization", "Bearer "+token)
	} else {
		req.SetBasicAuth(url.QueryEscape(e.cfg.ClientID), url.QueryEscape(e.cfg.ClientSecret)) // RFC 6749 section 2.3.1
	}
	return req, nil
}

func readIntrospection(status int, c claims) (claims, error) {
	switch code := c.text("error"); {
	case status == http.StatusOK && c["active"] == true:
		return c, nil
	case status == http.StatusOK && c["active"] == false:
		return nil, errInactive
	case status == http.StatusBadRequest && code == "unsupported_token_type":
		return nil, errTokenType
	case status == http.StatusUnauthorized, status == http.StatusForbidden, code == "invalid_client", code == "unauthorized_client":
		return nil, fmt.Errorf("%w (status %d)", errCredentials, status)
	}
	return nil, fmt.Errorf(`the issuer's answer has status %d, and is not JSON with "active" true or false`, status)
}

// readTokenInfo goes by the status, as there is no "active". Numbers come as strings.
func readTokenInfo(status int, c claims) (claims, error) {
	switch {
	case status == http.StatusOK && c != nil:
		if exp, err := strconv.ParseInt(c.text("exp"), 10, 64); err == nil {
			c["exp"] = float64(exp)
		}
		return c, nil
	case (status == http.StatusBadRequest || status == http.StatusUnauthorized) && c != nil:
		return nil, errInactive
	}
	return nil, fmt.Errorf("tokeninfo's answer has status %d, and is no verdict in JSON", status)
}
