package frappe

import "net/http"

// Reason names the rule that a credential failed. The set is closed, so a
// Reason is safe in a log, a header or a metric label.
type Reason string

// The reasons of trusted_header mode and [Site.User].
const (
	ReasonSecret       Reason = "shared_secret"
	ReasonUserMissing  Reason = "user_missing"
	ReasonUserNotFound Reason = "user_not_found"
	ReasonUserDisabled Reason = "user_disabled"
)

// The reasons of oauth mode.
const (
	ReasonMalformed Reason = "malformed"
	ReasonInactive  Reason = "inactive"
	ReasonExp       Reason = "exp"
	ReasonClient    Reason = "client"
	ReasonAud       Reason = "aud"
	ReasonSub       Reason = "sub"
)

// The reasons for which a credential could not be judged.
const (
	ReasonStartup     Reason = "frappe_startup"
	ReasonUnavailable Reason = "frappe_unavailable"
	ReasonBusy        Reason = "frappe_busy"
)

// CodeNoCredential is mcp_identity's code for a request without Authorization.
const CodeNoCredential = "MCP_AUTHENTICATION_MISSING"

var reasons = map[Reason]struct {
	status            int
	code, description string
}{
	ReasonSecret:       {http.StatusUnauthorized, "MCP_AUTHENTICATION_INVALID", "the token is not the shared secret"},
	ReasonUserMissing:  {http.StatusForbidden, "MCP_USER_IDENTITY_MISSING", "no single, well-formed user was named"},
	ReasonUserNotFound: {http.StatusForbidden, "MCP_USER_NOT_FOUND", "the site has no such user who may sign in"},
	ReasonUserDisabled: {http.StatusForbidden, "MCP_USER_DISABLED", "the user is disabled"},
	ReasonMalformed:    {http.StatusUnauthorized, "", "the token is malformed"},
	ReasonInactive:     {http.StatusUnauthorized, "", "the token is unknown or revoked"},
	ReasonExp:          {http.StatusUnauthorized, "", "the token has expired"},
	ReasonClient:       {http.StatusUnauthorized, "", "the token was issued to a client that is not allowed"},
	ReasonAud:          {http.StatusUnauthorized, "", "the token is not meant for this resource"},
	ReasonSub:          {http.StatusUnauthorized, "", "the token's user may not sign in"},
	ReasonStartup:      {http.StatusServiceUnavailable, "", "the Frappe site has not passed its start-up checks"},
	ReasonUnavailable:  {http.StatusServiceUnavailable, "", "the Frappe site could not be asked"},
	ReasonBusy:         {http.StatusServiceUnavailable, "", "too many look-ups are waiting for the Frappe site"},
}

// Status is the HTTP status that the reason calls for: 401, 403 or 503.
func (r Reason) Status() int { return reasons[r].status }

// Code is mcp_identity's code for the reason, such as MCP_USER_NOT_FOUND, or "".
func (r Reason) Code() string { return reasons[r].code }

// Description is a fixed phrase for the client.
func (r Reason) Description() string { return reasons[r].description }

// Error is a refused credential. Clients get Reason alone; the other fields are
// for the operator's log, and hold no token or secret.
type Error struct {
	Reason Reason
	// Got and Want are the values that differed, and Hint is the likely remedy.
	Got, Want, Hint string
	// Err is the site's failure, when the status is 503.
	Err error
}

func (e *Error) Error() string {
	text := string(e.Reason) + ": " + e.Reason.Description()
	if e.Err != nil {
		text += ": " + e.Err.Error()
	}
	return text
}

// Unwrap returns e.Err.
func (e *Error) Unwrap() error { return e.Err }

func unavailable(err error) *Error { return &Error{Reason: ReasonUnavailable, Err: err} }
