package frappe

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/fetch"
)

// The doctypes that are read, and the Custom Field that holds a binding.
const (
	docUser       = "User"
	docClient     = "OAuth Client"
	docCode       = "OAuth Authorization Code"
	docToken      = "OAuth Bearer Token"
	docSettings   = "System Settings"
	resourceField = "custom_mcp_resource"
)

// SiteConfig says how to reach a site's REST API.
type SiteConfig struct {
	// URL is the site's root. It need not be the public one.
	URL string
	// Name is sent as X-Frappe-Site-Name. Default: the URL's host picks the site.
	Name string
	// AllowHTTP admits plain http off loopback.
	AllowHTTP bool
	// APIKey and APISecret belong to a user of the site.
	APIKey, APISecret string
	// TimeZone is the site's IANA zone. Default: asked from the site.
	TimeZone string
	// Timeout covers one call. Default: 5 seconds.
	Timeout time.Duration
	// Transport makes the requests. Default: a shared connection pool.
	Transport http.RoundTripper
	// Now is the clock. Default: [time.Now].
	Now func() time.Time
}

// Site is a client of one site's REST API. It is safe for concurrent use.
type Site struct {
	url    string
	header http.Header
	client fetch.Client
	now    func() time.Time

	fixedZone *time.Location
	askedZone atomic.Pointer[askedZone]
	zoneCall  singleflight.Group
}

var headerWord = regexp.MustCompile(`^[!-9;-~]+$`)

// NewSite checks cfg. It makes no request.
func NewSite(cfg SiteConfig) (*Site, error) {
	root := strings.TrimSuffix(cfg.URL, "/")
	switch err := fetch.CheckURL(root, cfg.AllowHTTP); {
	case errors.Is(err, fetch.ErrPlainHTTP):
		return nil, fmt.Errorf("url: %w, or allow_http on a network that you trust", err)
	case err != nil:
		return nil, fmt.Errorf("url: %w", err)
	case strings.Count(root, "/") > 2 || strings.ContainsAny(root, "?#"):
		return nil, errors.New("url: has a path or query; give the site's root, like https://erp.example.com")
	case !headerWord.MatchString(cfg.APIKey):
		return nil, errors.New("api_key: must be one word without a colon; the secret goes in api_secret")
	case !headerWord.MatchString(cfg.APISecret):
		return nil, errors.New("api_secret: must be one word without a colon; the key goes in api_key")
	case cfg.Name != "" && !headerWord.MatchString(cfg.Name):
		return nil, errors.New("site: must be the name of the site's folder, like erp.example.com")
	}
	s := &Site{
		url: root, now: cfg.Now,
		client: fetch.Client{Timeout: cfg.Timeout, AllowHTTP: cfg.AllowHTTP, Transport: cfg.Transport},
		header: http.Header{
			"Authorization": {"token " + cfg.APIKey + ":" + cfg.APISecret},
			"Content-Type":  {"application/json"},
			"Accept":        {"application/json"},
			"User-Agent":    {"caddy-mcp-auth"},
		},
	}
	if cfg.Name != "" {
		s.header.Set("X-Frappe-Site-Name", cfg.Name)
	}
	if s.now == nil {
		s.now = time.Now
	}
	if cfg.TimeZone != "" {
		var err error
		if s.fixedZone, err = time.LoadLocation(cfg.TimeZone); err != nil {
			return nil, errors.New("time_zone: not a known zone; write it like Europe/Berlin")
		}
	}
	return s, nil
}

// siteError is an answer other than 200. The rest of its body is dropped, since
// a traceback may quote the request.
type siteError struct {
	status int
	kind   string // exc_type
}

var exceptionName = regexp.MustCompile(`^[A-Za-z]{1,60}(Error|Exception)$`)

func (e *siteError) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("the site answered %d %s", e.status, e.kind))
	switch {
	case e.status == http.StatusUnauthorized:
		return text + "; check api_key and api_secret, and that their user is enabled"
	case e.status == http.StatusForbidden:
		return text + fmt.Sprintf("; the key's user lacks a role: %q for frappe, %q for mcp_frappe_oauth, "+
			"System Manager for `caddy mcp-auth frappe setup`, which creates the other two", VerifierRole, BinderRole)
	case e.kind == "DataError":
		return text + "; the field " + resourceField + " is missing: run `caddy mcp-auth frappe setup`"
	case e.status == http.StatusNotFound && e.kind == "", e.status < http.StatusBadRequest:
		return text + "; check the site's URL, and its name in the option site"
	}
	return text
}

func isException(err error, kind string) bool {
	failure, ok := errors.AsType[*siteError](err)
	return ok && failure.kind == kind
}

func isMissingField(err error) bool { return isException(err, "DataError") }

func isForbidden(err error) bool {
	failure, ok := errors.AsType[*siteError](err)
	return ok && failure.status == http.StatusForbidden
}

var errNotFrappe = errors.New("the answer is not Frappe's; check the site's URL")

// readMethods begins the path of get, get_list and their like, which change nothing.
const readMethods = "/api/method/frappe.client.get"

// post sends args as JSON, which keeps tokens out of the site's access log.
func post[A any](ctx context.Context, s *Site, path string, args A) ([]byte, error) {
	body, err := json.Marshal(args)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = s.header.Clone()
	if strings.HasPrefix(path, readMethods) {
		// This is not sent, but has net/http repeat a call whose idle connection
		// the site was just closing. A write may have happened, and is not repeated.
		req.Header["Idempotency-Key"] = nil
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.Status != http.StatusOK {
		var failure struct {
			Kind string `json:"exc_type"`
		}
		_ = json.Unmarshal(resp.Body, &failure) // It may be a page.
		return nil, &siteError{resp.Status, exceptionName.FindString(failure.Kind)}
	}
	return resp.Body, nil
}

// call runs a whitelisted method and returns its result.
func call[R, A any](ctx context.Context, s *Site, method string, args A) (R, error) {
	var reply struct {
		Message R `json:"message"`
	}
	body, err := post(ctx, s, "/api/method/"+method, args)
	if err == nil && json.Unmarshal(body, &reply) != nil {
		err = errNotFrappe
	}
	return reply.Message, err
}

// filter is a field, an operator and a value or list of values.
type filter [3]any

func equals(field, value string) filter { return filter{field, "=", value} }

// list returns two rows at most, which tells one match from several. MariaDB
// ignores case, accents and trailing spaces, so callers compare the rows again.
func list[R any](ctx context.Context, s *Site, doctype string, fields []string, filters ...filter) ([]R, error) {
	rows, err := call[[]R](ctx, s, "frappe.client.get_list", struct {
		Doctype string   `json:"doctype"`
		Filters []filter `json:"filters"`
		Fields  []string `json:"fields"`
		Limit   int      `json:"limit_page_length"`
	}{doctype, append([]filter{}, filters...), fields, 2})
	if err == nil && rows == nil {
		err = errNotFrappe
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", doctype, err)
	}
	return rows, nil
}

// values are a document's fields by name; each is a string or a number.
type values map[string]any

// update saves changes to a document.
func (s *Site) update(ctx context.Context, doctype, name string, changes values) error {
	return s.write(ctx, doctype, "frappe.client.set_value", values{"doctype": doctype, "name": name, "fieldname": changes}, changes)
}

// write calls a method that answers with the saved document, and looks for changes in that.
func (s *Site) write(ctx context.Context, doctype, method string, args, changes values) error {
	saved, err := call[values](ctx, s, method, args)
	for field, want := range changes {
		// Frappe answers 200 for a field that it does not have.
		if err == nil && field != "modified" && !saved.has(field, want) {
			err = fmt.Errorf("the site did not save %s; run `caddy mcp-auth frappe setup`", field)
		}
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", doctype, err)
	}
	return nil
}

// has compares as text, since JSON has no integers and a blank may come back as null.
func (v values) has(field string, want any) bool {
	got, present := v[field]
	return present && (fmt.Sprint(got) == fmt.Sprint(want) || got == nil && want == "")
}

func (s *Site) insert(ctx context.Context, doctype string, doc values) error {
	if _, err := post(ctx, s, "/api/resource/"+url.PathEscape(doctype), doc); err != nil {
		return fmt.Errorf("creating a %s: %w", doctype, err)
	}
	return nil
}
