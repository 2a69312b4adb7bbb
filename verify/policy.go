package verify

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"
)

// policy judges one issuer's claims, whether they come from a JWT or from
// introspection.
type policy struct {
	cfg       JWTConfig // with the preset's defaults filled in
	preset    Preset
	audiences []string
	leeway    time.Duration
}

func newPolicy(cfg JWTConfig) (policy, error) {
	switch {
	case cfg.Issuer == "":
		return policy{}, errors.New("issuer is required")
	case cfg.Resource == "":
		return policy{}, errors.New("resource is required")
	case cfg.Leeway != nil && *cfg.Leeway < 0:
		return policy{}, errors.New("leeway must not be negative")
	case slices.Contains(cfg.Audiences, ""):
		return policy{}, errors.New("audience has an empty value; remove it")
	case slices.Contains(cfg.Clients, ""):
		return policy{}, errors.New("clients has an empty value; remove it")
	case slices.Contains(slices.Concat(cfg.Claims.Email, cfg.Claims.Groups, cfg.Claims.Scope, cfg.Claims.Client), ""):
		return policy{}, errors.New("claim has an empty name; remove it")
	}
	preset, err := presetFor(cfg)
	if err == nil {
		err = preset.demand(cfg)
	}
	if err != nil {
		return policy{}, err
	}

	p := policy{cfg: cfg, preset: preset, audiences: append(spellings(cfg.Resource), cfg.Audiences...), leeway: DefaultLeeway}
	if preset.binding == byClientInAudience {
		p.audiences = append(p.audiences, cfg.Clients...)
	}
	p.cfg.Algorithms = orElse(cfg.Algorithms, preset.algorithms)
	p.cfg.Claims.Groups = orElse(cfg.Claims.Groups, preset.groups)
	p.cfg.TrustEmail = cfg.TrustEmail || preset.email == emailTrusted
	p.preset.clients = orElse(preset.clients, []string{"azp", "client_id", "cid"})
	if cfg.Leeway != nil {
		p.leeway = *cfg.Leeway
	}
	if cfg.Now == nil {
		p.cfg.Now = time.Now
	}
	return p, nil
}

func orElse(list, fallback []string) []string {
	if len(list) == 0 {
		return fallback
	}
	return list
}

// spellings returns resource and, for a bare origin, its other form: clients
// that pass it through a URL parser add the slash.
func spellings(resource string) []string {
	if u, err := url.Parse(resource); err == nil && u.Host != "" {
		switch origin := u.Scheme + "://" + u.Host; resource {
		case origin:
			return []string{resource, origin + "/"}
		case origin + "/":
			return []string{resource, origin}
		}
	}
	return []string{resource}
}

func (p *policy) checkAddressee(c claims) error {
	if iss := c.text("iss"); iss != p.cfg.Issuer {
		return wrongIssuer(iss, p.cfg.Issuer)
	}
	if c["aud"] == nil && p.preset.binding == byClientAlone {
		return nil // The preset demands Clients, which identify checks.
	}
	aud := texts(c["aud"])
	if slices.ContainsFunc(aud, func(a string) bool { return slices.Contains(p.audiences, a) }) {
		return nil
	}
	return mismatch(ReasonAud, aud, p.audiences, joinHints(p.preset.audHint,
		`have the issuer put the resource in "aud" (with an audience mapper, say), or add a value that it uses for this server alone with audience`))
}

func wrongIssuer(iss string, want ...string) *Error {
	hint := "issuer must be spelled exactly as in the token"
	switch {
	case slices.ContainsFunc(want, func(w string) bool { return strings.TrimSuffix(iss, "/") == strings.TrimSuffix(w, "/") }):
		hint += "; the two differ only by a final slash"
	case strings.HasPrefix(iss, "https://sts.windows.net/"):
		hint += "; this is an Entra v1 token: set requestedAccessTokenVersion to 2 in the manifest of the API's app registration"
	}
	return mismatch(ReasonIss, []string{iss}, want, hint)
}

// advise replaces the hint of a refusal where the token's header shows the real
// cause: Entra signs Graph's tokens over a changed "nonce", for Graph alone.
func advise(err error, t *parsed) error {
	if no, ok := errors.AsType[*Error](err); ok && t.header["nonce"] != nil && (no.Reason == ReasonSignature || no.Reason == ReasonIss) {
		no.Hint = "this looks like a Microsoft Graph token, which only Graph can verify; set scopes_supported to a scope of your own API, so that clients ask for that"
	}
	return err
}

func joinHints(hints ...string) string {
	return strings.Join(slices.DeleteFunc(hints, isEmpty), "; ")
}
