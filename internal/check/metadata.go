package check

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/fetch"
	"github.com/caddymcpauth/caddy-mcp-auth/wellknown"
)

// notDocument is a 200 whose body is not the JSON document that was asked for.
type notDocument string

func (e notDocument) Error() string { return string(e) }

func getDocument[T any](ctx context.Context, w *walk, url string) (*T, error) {
	body, err := w.documents().Get(ctx, url)
	doc := new(T)
	switch {
	case err != nil:
		return nil, err
	case len(bytes.TrimSpace(body)) == 0:
		return nil, notDocument("an empty 200")
	case isPage(body):
		return nil, notDocument("a web page")
	}
	if err := json.Unmarshal(body, doc); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
			return nil, notDocument("JSON whose " + wrong.Field + " has the wrong type")
		}
		return nil, notDocument("something other than a JSON object")
	}
	return doc, nil
}

// missing explains why url gave no document. The advice applies when it did answer.
func (w *walk) missing(name, url string, err error, advice, line string) Step {
	if status, ok := errors.AsType[*fetch.StatusError](err); ok {
		return fail(name, "%s answers %d", url, status.Status).fix(advice).line(line)
	}
	if is[notDocument](err) {
		return fail(name, "%s answers with %v", url, err).fix(advice).line(line)
	}
	return w.unreachable(name, url, err)
}

// checkMetadata asks every URL at which a client may look: the challenge's,
// then the two well-known ones. Some clients ignore the challenge.
func (w *walk) checkMetadata(ctx context.Context) {
	const name = "metadata"
	named := w.challenge.params["resource_metadata"]
	atPath, atRoot := w.origin()+wellknown.MetadataPath(w.target), w.origin()+wellknown.MetadataPrefix

	urls := []string{named, atPath, atRoot}
	for i, url := range urls {
		if url == "" || slices.Index(urls, url) < i {
			continue
		}
		doc, err := getDocument[wellknown.Metadata](ctx, w, url)
		if err == nil && doc.Resource == "" {
			doc, err = nil, notDocument("JSON that has no resource")
		}
		switch {
		case err == nil && w.metadata == nil:
			w.metadata, w.metadataURL = doc, url
			w.add(pass(name, "%s", url))
		case err == nil:
			w.add(w.compareCopy(url, doc))
		case url == named:
			w.add(w.noMetadata(url, err))
		case w.metadata != nil && !sameResource(w.metadata.Resource, w.address):
			// The document is at its resource's path, and the next step says so.
		case url == atPath && named != "" && named != atRoot:
			w.add(w.noMetadata(url, err).as(Warn))
		case w.metadata != nil:
			w.add(note(name, "none at %s; most clients do without it", url))
		}
	}

	if named == "" && w.metadata == nil {
		w.add(note(name, "none, so there is no OAuth sign-in; clients need a token from the operator"))
	}
}

func (w *walk) noMetadata(url string, err error) Step {
	if !strings.HasPrefix(url, w.origin()+"/") {
		return w.missing("metadata", url, err, "", "").
			fix("The challenge sends clients to another address. It comes from the resource, which must be the URL that clients use:").
			line("resource", w.address)
	}
	return w.missing("metadata", url, err,
		"Clients need the metadata there. With Caddy, a handle block hides this path from mcp_auth. At the top level of the site, add:", "mcp_discovery")
}

func (w *walk) compareCopy(url string, doc *wellknown.Metadata) Step {
	if doc.Resource == w.metadata.Resource && slices.Equal(doc.AuthorizationServers, w.metadata.AuthorizationServers) {
		return pass("metadata", "%s", url)
	}
	return warn("metadata", "%s describes %s, signed in at %s", url, doc.Resource, strings.Join(doc.AuthorizationServers, ", ")).
		fix("A client that looks there gets another server's metadata. With several servers on a host, serve one document per path and none at the root:").
		line("mcp_discovery")
}

// checkResource compares as clients do, to the letter (RFC 9728 section 3.3).
func (w *walk) checkResource() {
	const name = "resource"
	resource := w.metadata.Resource
	if sameResource(resource, w.address) {
		w.add(pass(name, "%s", resource))
		return
	}
	step := fail(name, "the metadata says %s, but the URL is %s%s", resource, w.address, difference(resource, w.address)).
		fix("Clients compare the two to the letter. Give them the metadata's spelling, or set:").line("resource", w.address)
	if parent := strings.TrimSuffix(resource, "/") + "/"; strings.HasPrefix(parent, w.origin()+"/") && strings.HasPrefix(w.address, parent) && w.address != parent {
		step = step.as(Warn).fix("Some clients accept a parent of the URL, and others compare to the letter. Set:")
	}
	w.add(step)
}

// sameResource allows a bare origin its slash, which URL libraries add.
func sameResource(a, b string) bool {
	u, err := url.Parse(a)
	bare := err == nil && (u.Path == "" || u.Path == "/")
	return a == b || bare && strings.TrimSuffix(a, "/") == strings.TrimSuffix(b, "/")
}

// difference points out what the eye misses between two spellings of a URL.
func difference(a, b string) string {
	_, restA, _ := strings.Cut(a, "://")
	_, restB, _ := strings.Cut(b, "://")
	var what string
	switch {
	case strings.TrimSuffix(a, "/") == strings.TrimSuffix(b, "/"):
		what = "the final slash"
	case strings.EqualFold(a, b):
		what = "the letter case"
	case restA != "" && restA == restB:
		what = "the scheme"
	default:
		return ""
	}
	return fmt.Sprintf(" (%s differs)", what)
}
