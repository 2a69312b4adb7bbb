package fetch

import (
	"errors"
	"net/netip"
	"net/url"
	"strings"
)

// ErrPlainHTTP is what [CheckURL] returns for http off loopback. The remedy
// depends on the option, so the caller adds it.
var ErrPlainHTTP = errors.New("plain http is only allowed on loopback; use https")

// CheckURL reports whether raw may be asked: an absolute https URL, or an http
// one on loopback. allowHTTP admits http on any host. The error never repeats
// raw, which may hold a password.
func CheckURL(raw string, allowHTTP bool) error {
	u, err := url.Parse(raw)
	if err != nil {
		return errors.New("not a valid URL")
	}
	return checkURL(u, allowHTTP)
}

func checkURL(u *url.URL, allowHTTP bool) error {
	switch {
	case u.Scheme != "https" && u.Scheme != "http", u.Hostname() == "":
		return errors.New("not an absolute URL; it must start with https:// and a host")
	case u.User != nil:
		return errors.New("a URL must not hold a user name or password")
	case u.Scheme == "http" && !allowHTTP && !IsLoopback(u.Hostname()):
		return ErrPlainHTTP
	}
	return nil
}

// IsLoopback reports whether host, with or without a port, is "localhost" or a
// loopback address. Names below localhost do not count: Go may send them to DNS.
func IsLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	if err != nil {
		host = (&url.URL{Host: host}).Hostname()
		addr, _ = netip.ParseAddr(host)
	}
	return addr.IsLoopback() || strings.EqualFold(host, "localhost")
}

// display leaves out the parts of a URL that may hold a credential.
func display(u *url.URL) string {
	return u.Scheme + "://" + u.Host + u.EscapedPath()
}
