package frappe

import (
	"errors"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/ascii"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/fetch"
)

const maxHostLength = 253

var (
	hostAndPort = regexp.MustCompile(`^(\[[^\]]*\]|[^:\[\]]*)(:.*)?$`)
	hostLabel   = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	pathEscape  = regexp.MustCompile(`%[0-9a-fA-F]{2}`)
	// The transitional mapping is IDNA 2003's, which mcp_identity gets from Python.
	idna2003     = idna.New(idna.MapForLookup(), idna.Transitional(true), idna.CheckHyphens(false))
	defaultPorts = map[string]uint64{"http": 80, "https": 443}
)

// CanonicalURL returns the one spelling in which a resource's URL is stored and
// compared: scheme and host in lower case, no default port, escapes in upper
// case, no trailing slash. A URL that servers could read in several ways is an
// error, and so is plain http off loopback. The error never repeats raw.
func CanonicalURL(raw string) (string, error) {
	if raw != strings.TrimSpace(raw) || strings.ContainsFunc(raw, func(c rune) bool { return c < ' ' || c == 0x7f }) {
		return "", errors.New("the URL has control characters or white space around it; remove them")
	}
	if !utf8.ValidString(raw) {
		return "", errors.New("the URL is not UTF-8; save it as plain UTF-8 text")
	}
	if strings.ContainsAny(raw, "?#") {
		return "", errors.New("the URL has a query or fragment; remove it")
	}
	scheme, rest, found := strings.Cut(raw, "://")
	if scheme = ascii.Lower(scheme); !found || defaultPorts[scheme] == 0 {
		return "", errors.New("not an absolute URL; it must start with https:// and a host")
	}
	authority, path, _ := strings.Cut(rest, "/")
	authority, err := canonicalAuthority(scheme, authority)
	if err != nil {
		return "", err
	}
	if path, err = canonicalPath("/" + path); err != nil {
		return "", err
	}
	return scheme + "://" + authority + path, nil
}

// CanonicalIssuer is [CanonicalURL] for a site's public root, which has no path.
func CanonicalIssuer(raw string) (string, error) {
	issuer, err := CanonicalURL(raw)
	if strings.Count(issuer, "/") > 2 {
		return "", errors.New("the URL has a path; give the site's root, like https://erp.example.com")
	}
	return issuer, err
}

// isResource reports whether raw is a spelling of the canonical URL resource.
func isResource(raw, resource string) bool {
	if raw == resource {
		return raw != ""
	}
	canonical, err := CanonicalURL(raw)
	return err == nil && canonical == resource
}

func canonicalAuthority(scheme, authority string) (string, error) {
	parts := hostAndPort.FindStringSubmatch(authority)
	if parts == nil || strings.ContainsAny(authority, "@%") {
		return "", errors.New("the URL must have a plain host, without a user name, password or escape")
	}
	host, err := canonicalHost(parts[1])
	if err != nil {
		return "", err
	}
	if scheme == "http" && !fetch.IsLoopback(host) && !strings.HasSuffix(host, ".localhost") {
		return "", fetch.ErrPlainHTTP
	}
	if parts[2] == "" {
		return host, nil
	}
	port, err := strconv.ParseUint(parts[2][1:], 10, 16)
	switch {
	case err != nil || port == 0:
		return "", errors.New("the URL's port is not a number from 1 to 65535")
	case port == defaultPorts[scheme]:
		return host, nil
	}
	return host + ":" + strconv.FormatUint(port, 10), nil
}

func canonicalHost(host string) (string, error) {
	errHost := errors.New("the URL's host is not an address, or a name of letters, digits and hyphens without a final dot")
	if strings.HasPrefix(host, "[") {
		addr, err := netip.ParseAddr(host[1 : len(host)-1])
		if err != nil || !addr.Is6() {
			return "", errHost
		}
		return "[" + addr.String() + "]", nil
	}
	if len(host) > maxHostLength*utf8.UTFMax { // Punycode takes quadratic time.
		return "", errHost
	}
	host, err := idna2003.ToASCII(host)
	if err != nil || len(host) > maxHostLength {
		return "", errHost
	}
	for label := range strings.SplitSeq(host, ".") {
		if !hostLabel.MatchString(label) {
			return "", errHost
		}
	}
	return host, nil
}

func canonicalPath(path string) (string, error) {
	if strings.Contains(path, "//") || strings.Contains(path, `\`) {
		return "", errors.New("the URL's path has a doubled slash or a backslash; remove it")
	}
	for segment := range strings.SplitSeq(path, "/") {
		if plain, err := url.PathUnescape(segment); err != nil || plain == "." || plain == ".." {
			return "", errors.New("the URL's path has a bad escape or a dot segment; remove it")
		}
	}
	return strings.TrimSuffix(pathEscape.ReplaceAllStringFunc(path, strings.ToUpper), "/"), nil
}
