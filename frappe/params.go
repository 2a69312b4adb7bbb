package frappe

import (
	"bytes"
	"cmp"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"
)

// maxForm is the size of the largest body at an OAuth endpoint.
const maxForm = 64 << 10

// params are the parameters of a request's query and form together.
type params struct {
	url.Values
	// murky is set when Frappe might find parameters that are not in Values.
	murky bool
}

// readParams leaves the request as it was.
func readParams(r *http.Request) (params, error) {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxForm+1))
	if err != nil {
		return params{}, refuse(invalidRequest, "the body is incomplete")
	}
	if len(body) > maxForm {
		return params{}, &Refusal{Status: http.StatusRequestEntityTooLarge, Code: invalidRequest, Description: "the body is larger than 64 KiB"}
	}
	setBody(r, body)
	encoded, murky := r.URL.RawQuery, false
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType == "application/x-www-form-urlencoded" {
		encoded += "&" + string(body)
	} else {
		murky = len(body) > 0
	}
	// To Frappe a semicolon is text, and its login redirect may unescape one.
	parsed, err := url.ParseQuery(strings.ReplaceAll(encoded, ";", "%3B"))
	return params{parsed, murky || err != nil}, nil
}

func setBody(r *http.Request, body []byte) {
	r.Body, r.ContentLength, r.TransferEncoding, r.GetBody = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil, nil
	r.Header.Del("Content-Length")
}

// checkPlain makes sure that Frappe will read what we read. With cmd, it would
// run another method, whose answer could name any code or token to be bound.
func (p params) checkPlain() error {
	if p.murky || p.Has("cmd") {
		return refuse(invalidRequest, "the parameters must be a plain URL-encoded form, without cmd")
	}
	for name, values := range p.Values {
		if len(values) > 1 && name != "resource" {
			return refuse(invalidRequest, "a parameter is repeated")
		}
	}
	return nil
}

// target returns the resource of a bound client, if the request names just that.
func (p params) target(client *oauthClient) (string, error) {
	resource, err := CanonicalURL(client.Resource)
	if err != nil {
		return "", refuse(invalidTarget, "the client's MCP Resource is not valid: "+err.Error())
	}
	if len(p.Values["resource"]) != 1 || !isResource(p.Get("resource"), resource) {
		return "", refuse(invalidTarget, "the request must name the client's resource, once")
	}
	return resource, nil
}

// checkBound is what every request of a bound client must pass.
func (p params) checkBound(client *oauthClient) error {
	var misspelled error
	if p.Get("client_id") != client.Name {
		misspelled = refuse(invalidRequest, "client_id is not spelled exactly as the client's")
	}
	return cmp.Or(p.checkPlain(), misspelled)
}
