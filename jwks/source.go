package jwks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/fetch"
	"github.com/caddymcpauth/caddy-mcp-auth/wellknown"
)

// source finds and downloads a key set. One fetch runs at a time.
type source struct {
	cfg Config
	// advertised is the last jwks_uri that the metadata named. The fallback is
	// never stored here, so it cannot outlast an outage of the metadata.
	advertised string
	recheckAt  time.Time
}

func checkSource(cfg Config) error {
	option, target := "jwks_uri", cfg.URI
	if cfg.URI == "" {
		option, target = "issuer", cfg.Issuer
		if _, err := wellknown.IssuerMetadataURLs(cfg.Issuer); err != nil {
			return fmt.Errorf("issuer: %w", err)
		}
	}
	if err := checkURL(target, cfg.AllowHTTP); err != nil {
		return fmt.Errorf("%s: %w", option, err)
	}
	return nil
}

func checkURL(target string, allowHTTP bool) error {
	err := fetch.CheckURL(target, allowHTTP)
	if errors.Is(err, fetch.ErrPlainHTTP) {
		return fmt.Errorf("%w, or set allow_http on a network that you trust", err)
	}
	return err
}

func (s *source) fetch(ctx context.Context) (*Set, Fetch) {
	start := time.Now()
	var report Fetch
	var uri string
	uri, report.MetadataErr = s.locate(ctx)
	report.URI = withoutQuery(uri)
	set, err := s.download(ctx, uri)
	report.Duration = time.Since(start)
	if err != nil {
		s.recheckAt = time.Time{} // the keys may have moved
		report.Err = errors.Join(err, report.MetadataErr)
		return nil, report
	}
	report.Keys, report.Skipped = set.Len(), set.Skipped()
	return set, report
}

// locate always returns a URL to try. The error says why it is only a guess.
func (s *source) locate(ctx context.Context) (string, error) {
	if s.cfg.URI != "" {
		return s.cfg.URI, nil
	}
	if time.Now().Before(s.recheckAt) {
		return s.advertised, nil
	}
	meta, err := wellknown.IssuerFinder{
		Timeout: s.cfg.Timeout, AllowHTTP: s.cfg.AllowHTTP, Transport: s.cfg.Transport, Require: s.checkAdvertised,
	}.Find(ctx, s.cfg.Issuer)
	if err != nil {
		return cmp.Or(s.advertised, strings.TrimSuffix(s.cfg.Issuer, "/")+"/jwks"), err
	}
	s.advertised, s.recheckAt = meta.JWKSURI, time.Now().Add(s.cfg.TTL)
	return s.advertised, nil
}

func (s *source) checkAdvertised(meta *wellknown.IssuerMetadata) error {
	if meta.JWKSURI == "" {
		return errors.New("it has no jwks_uri")
	}
	if err := checkURL(meta.JWKSURI, s.cfg.AllowHTTP); err != nil {
		return fmt.Errorf("its jwks_uri: %w", err)
	}
	if !s.cfg.AllowHTTP && isHTTPS(s.cfg.Issuer) && !isHTTPS(meta.JWKSURI) {
		return errors.New("its jwks_uri leaves https; set jwks_uri or allow_http if that is meant")
	}
	return nil
}

func isHTTPS(target string) bool { return strings.HasPrefix(strings.ToLower(target), "https:") }

func (s *source) download(ctx context.Context, uri string) (*Set, error) {
	client := fetch.Client{Timeout: s.cfg.Timeout, MaxBytes: MaxBytes, AllowHTTP: s.cfg.AllowHTTP, Transport: s.cfg.Transport}
	body, err := client.Get(ctx, uri)
	if err != nil {
		return nil, fmt.Errorf("fetching the key set: %w", err)
	}
	set, err := Parse(body)
	if err != nil {
		return nil, fmt.Errorf("reading the issuer's answer: %w", err)
	}
	return set, nil
}

// withoutQuery makes a URI fit for reports, since its query may hold an API key.
func withoutQuery(uri string) string {
	uri, _, _ = strings.Cut(uri, "?")
	return uri
}
