// Package fetch makes the module's outbound HTTP requests. Each has a time
// limit, a size cap and a checked scheme, and no error holds a body, a query
// or a header.
package fetch

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// Limits of a zero [Client].
const (
	DefaultTimeout  = 5 * time.Second
	DefaultMaxBytes = 1 << 20
)

const maxRedirects = 5

var (
	// ErrTooLarge means that the answer's body was longer than the cap.
	ErrTooLarge = errors.New("the answer is too large")
	// ErrRedirect means that [Client.Get] met a redirect that it must not follow.
	ErrRedirect = errors.New("redirect refused")
)

// shared holds the connections of every Client, so they outlive a config reload.
var shared = &http.Transport{
	Proxy:                  http.ProxyFromEnvironment,
	DialContext:            (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
	TLSHandshakeTimeout:    30 * time.Second,
	ForceAttemptHTTP2:      true,
	MaxIdleConns:           256,
	MaxIdleConnsPerHost:    64,
	IdleConnTimeout:        90 * time.Second,
	MaxResponseHeaderBytes: 256 << 10,
	// Without pings, a dead HTTP/2 connection would take every later request.
	HTTP2: &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: 5 * time.Second},
}

// Client is a set of limits. The zero value is ready to use.
type Client struct {
	// Timeout covers the whole exchange, body included. Default: [DefaultTimeout].
	Timeout time.Duration
	// MaxBytes caps the body after decompression. Default: [DefaultMaxBytes].
	MaxBytes int64
	// AllowHTTP admits plain http off loopback.
	AllowHTTP bool
	// Transport replaces the shared connection pool.
	Transport http.RoundTripper
}

// Response is an answer that has been read to its end.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// StatusError is an answer to [Client.Get] other than 200.
type StatusError struct {
	URL    string
	Status int
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("GET %s: status %d", e.URL, e.Status)
}

// Get returns the body of a public JSON document. It follows redirects, but
// never from https to http.
func (c Client) Get(ctx context.Context, rawURL string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, rawURL, nil)
	if err != nil {
		return nil, errors.New("GET: not a valid URL")
	}
	req.Header.Set("Accept", "application/json, */*;q=0.5")
	req.Header.Set("User-Agent", "caddy-mcp-auth")
	resp, err := c.send(req, c.checkRedirect)
	if err != nil {
		return nil, err
	}
	if resp.Status != http.StatusOK {
		return nil, &StatusError{URL: display(req.URL), Status: resp.Status}
	}
	return resp.Body, nil
}

// Do sends req and returns the answer, whatever its status. It follows no
// redirect, so credentials in req reach the named server alone.
func (c Client) Do(req *http.Request) (*Response, error) {
	return c.send(req, func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse })
}

func (c Client) send(req *http.Request, redirect func(*http.Request, []*http.Request) error) (_ *Response, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s %s: %w", req.Method, display(req.URL), err)
		}
	}()
	if err := checkURL(req.URL, c.AllowHTTP); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(req.Context(), cmp.Or(c.Timeout, DefaultTimeout))
	defer cancel()

	client := http.Client{Transport: c.Transport, CheckRedirect: redirect}
	if client.Transport == nil {
		client.Transport = shared
	}
	resp, err := client.Do(req.WithContext(ctx))
	if err != nil {
		return nil, safeCause(ctx, err)
	}
	defer func() { _ = resp.Body.Close() }()

	limit := cmp.Or(c.MaxBytes, DefaultMaxBytes)
	body, err := io.ReadAll(io.LimitReader(resp.Body, limit+1))
	if err != nil {
		return nil, safeCause(ctx, err)
	}
	if int64(len(body)) > limit {
		return nil, fmt.Errorf("%w (over %d bytes)", ErrTooLarge, limit)
	}
	return &Response{Status: resp.StatusCode, Header: resp.Header, Body: body}, nil
}

func (c Client) checkRedirect(next *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return fmt.Errorf("%w: more than %d in a row", ErrRedirect, maxRedirects)
	}
	if via[len(via)-1].URL.Scheme == "https" && next.URL.Scheme != "https" {
		return fmt.Errorf("%w: it leaves https", ErrRedirect)
	}
	if err := checkURL(next.URL, c.AllowHTTP); err != nil {
		return fmt.Errorf("%w: %w", ErrRedirect, err)
	}
	next.Header.Del("Referer")
	return nil
}

// safeCause keeps only causes known to be free of secrets. The errors of
// net/http quote the whole URL, and the bytes of an answer they cannot parse.
func safeCause(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("no answer in time: %w", ctx.Err())
	}
	if errors.Is(err, ErrRedirect) {
		return errors.Unwrap(err)
	}
	if cause, ok := errors.AsType[*net.OpError](err); ok {
		return cause
	}
	if cause, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return cause
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return http.ErrSchemeMismatch
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the connection closed before the answer was complete")
	}
	return errors.New("the exchange was not valid HTTP")
}
