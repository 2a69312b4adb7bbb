// Package frappe signs people in with the users of a Frappe or ERPNext site,
// from outside the site, over its REST API.
//
// A [Verifier] turns a request's credential into an identity, in one of two
// modes. A [Binder] stands in front of the site's OAuth endpoints and binds
// codes and tokens to an MCP resource (RFC 8707). [Site.Setup] prepares a site
// for both. The fields and rules are those of the Frappe app mcp_identity, so
// either side may be that app instead.
//
// Administrator and Guest never sign in, and dynamically registered clients are
// never bound.
package frappe
