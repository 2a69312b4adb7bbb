package wellknown

import (
	"net/url"
	"slices"
	"strings"
)

// Directory finds the metadata of several resources by host and path. Add
// every resource before the first look-up; look-ups may then be concurrent.
// The zero value is empty.
type Directory struct {
	resources []*Resource
}

// Add lists a resource.
func (d *Directory) Add(r *Resource) { d.resources = append(d.resources, r) }

// On returns the resources on a host, given as in a Host header. The port only
// matters where it tells resources apart, since a balancer may have changed it.
func (d *Directory) On(host string) Host {
	asked := url.URL{Host: host}
	var named, exact Host
	for _, r := range d.resources {
		if strings.EqualFold(r.url.Hostname(), asked.Hostname()) {
			named = append(named, r)
			if r.url.Port() == asked.Port() {
				exact = append(exact, r)
			}
		}
	}
	if exact != nil {
		return exact
	}
	return named
}

// Host is the resources of one host. Where two have the same URL, the first
// one's metadata is served.
type Host []*Resource

// Metadata returns the document at an escaped path, or nil. The bare
// [MetadataPrefix] answers for a host with one resource; among several there
// is no arbitrary winner.
func (h Host) Metadata(path string) Document {
	for _, r := range h {
		if MetadataPath(r.url) == path && r.document != nil {
			return r.document
		}
	}
	if path == MetadataPrefix && len(h) > 0 && !slices.ContainsFunc(h, func(r *Resource) bool { return r.URL() != h[0].URL() }) {
		return h[0].document
	}
	return nil
}

// IsProbe reports whether an escaped path is one that clients try during
// discovery. They go on to their next guess after a 404, but not after a 401.
func IsProbe(path string) bool {
	return strings.Contains(path, "/.well-known/oauth-") || strings.Contains(path, "/.well-known/openid-configuration")
}
