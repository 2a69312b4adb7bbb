package verify

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/caddymcpauth/caddy-mcp-auth/fixtures"
	"github.com/caddymcpauth/caddy-mcp-auth/jwks"
)

// The order of the rules, their boundaries and each algorithm are in package fixtures.
func TestRefusals(t *testing.T) {
	good := token("")
	last := len(good) - 1
	for name, c := range map[string]struct {
		token  string
		reason Reason
	}{
		"spare bits in the signature":    {good[:last] + string(good[last]+1), ReasonMalformed},
		"line feed in the signature":     {good[:last] + "\n" + good[last:], ReasonMalformed},
		"carriage return at the end":     {good + "\r", ReasonMalformed},
		"header is null":                 {b64([]byte("null")) + ".e30.", ReasonMalformed},
		"subject is not UTF-8":           {token(",\"sub\":\"u\xff\""), ReasonMalformed},
		"known but disallowed algorithm": {mainKey.sign(`,"alg":"HS512"`, ""), ReasonAlg},
		"unknown algorithm":              {mainKey.sign(`,"alg":"XX"`, ""), ReasonAlg},
		"algorithm is a number":          {mainKey.sign(`,"alg":1`, ""), ReasonAlg},
		"empty crit":                     {mainKey.sign(`,"crit":[]`, ""), ReasonCrit},
		"empty kid":                      {mainKey.sign(`,"kid":""`, ""), ReasonKID},
		"EXP does not override exp":      {token(`,"exp":1,"EXP":1900000000`), ReasonExp},
		"hugely negative exp":            {token(`,"exp":-1e30`), ReasonExp},
		"DPoP proof":                     {mainKey.sign(`,"typ":"dpop+jwt"`, ""), ReasonTyp},
		"any other explicit type":        {mainKey.sign(`,"typ":"application/Secevent+JWT"`, ""), ReasonTyp},
		"Cognito ID token":               {token(`,"token_use":"id"`), ReasonTyp},
		"Keycloak refresh token":         {token(`,"typ":"Refresh"`), ReasonTyp},
		"logout event":                   {token(`,"events":{"http://schemas.openid.net/event/backchannel-logout":{}}`), ReasonTyp},
		"certificate-bound":              {token(`,"cnf":{"x5t#S256":"x"}`), ReasonCnf},
		"numeric subject":                {token(`,"sub":7,"azp":"c"`), ReasonSub},
		"empty subject and no client":    {token(`,"sub":""`), ReasonSub},
	} {
		t.Run(name, func(t *testing.T) { newRig(t, JWTConfig{}).refuse(c.token, c.reason) })
	}
}

func TestAccessTokensOfCommonShapesPass(t *testing.T) {
	r := newRig(t, JWTConfig{})
	r.accept(mainKey.sign(`,"typ":"JWT"`, `,"typ":"Bearer"`))
	r.accept(mainKey.sign(`,"typ":"application/at+JWT"`, `,"token_use":"access"`))
	r.accept(token(`,"at_hash":"x","nonce":"y"`))
}

func TestTokenSizeLimit(t *testing.T) {
	r := newRig(t, JWTConfig{})
	padded := func(n int) string { return token(`,"pad":"` + strings.Repeat("x", n) + `"`) }
	n := 12000
	for len(padded(n+1)) <= MaxTokenBytes {
		n++
	}
	r.accept(padded(n))
	if hint := r.refuse(padded(n+1), ReasonMalformed).Hint; !strings.Contains(hint, "16 KiB") {
		t.Errorf("hint: %s", hint)
	}
}

func TestEveryKeyWithTheKIDIsTried(t *testing.T) {
	r := newRig(t, JWTConfig{})
	r.publish(newKey("other"), mainKey)
	r.accept(token(""))
}

func TestOptionsRestrictAndWiden(t *testing.T) {
	newRig(t, JWTConfig{Algorithms: []string{"ES256"}}).refuse(token(""), ReasonAlg)

	r := newRig(t, JWTConfig{Audiences: []string{"api://notes"}, Clients: []string{"claude"}})
	r.accept(token(`,"azp":"claude"`))
	r.accept(token(`,"azp":"claude","aud":"api://notes"`))
	r.refuse(token(`,"azp":"claude","aud":"claude"`), ReasonAud)
	r.refuse(token(`,"azp":"other","client_id":"claude"`), ReasonClient)
	r.refuse(token(""), ReasonClient)

	r = newRig(t, JWTConfig{Leeway: new(time.Duration(0))})
	r.accept(token(fmt.Sprint(`,"exp":`, start)))
	r.refuse(token(fmt.Sprint(`,"exp":`, start-1)), ReasonExp)
}

func TestBareOriginMatchesWithOrWithoutItsSlash(t *testing.T) {
	for _, resource := range []string{"https://mcp.example.com", "https://mcp.example.com/"} {
		r := newRig(t, JWTConfig{Resource: resource})
		r.accept(token(`,"aud":"https://mcp.example.com"`))
		r.accept(token(`,"aud":"https://mcp.example.com/"`))
		r.refuse(token(`,"aud":"https://mcp.example.com//"`), ReasonAud)
	}
}

func TestOutageIsToldFromAnUnknownKey(t *testing.T) {
	r := newRig(t, JWTConfig{})
	if r.refuse(mainKey.sign(`,"kid":"x"`, ""), ReasonKID).Reason.Unavailable() {
		t.Error("an unknown key counts as an outage")
	}
	r.set.Store(nil)
	if err := r.refuse(token(""), ReasonJWKS); !err.Reason.Unavailable() || !errors.Is(&err, errOutage) {
		t.Errorf("got %#v", err)
	}
	// A token that no key could save never gets as far as the key source.
	r.refuse("junk", ReasonMalformed)
	r.refuse(mainKey.sign(`,"alg":"none"`, ""), ReasonAlg)
	r.refuse(mainKey.sign(`,"kid":null`, ""), ReasonKID)
}

func TestErrorTextHoldsNothingFromTheToken(t *testing.T) {
	r := newRig(t, JWTConfig{})
	for reason, token := range map[Reason]string{
		ReasonAlg: mainKey.sign(`,"alg":"MARK"`, ""), ReasonKID: mainKey.sign(`,"kid":"MARK"`, ""),
		ReasonIss: token(`,"iss":"MARK"`), ReasonAud: token(`,"aud":"MARK"`), ReasonMalformed: "MARK",
	} {
		if err := r.refuse(token, reason); strings.Contains(fmt.Sprint(err.Error(), err.Hint, err.Err), "MARK") {
			t.Errorf("%s: %#v", reason, err)
		}
	}
}

func TestMismatchShowsBothValuesCapped(t *testing.T) {
	r := newRig(t, JWTConfig{})
	if err := r.refuse(token(`,"iss":"`+issuerURL+`/"`), ReasonIss); err.Got != issuerURL+"/" || err.Want != issuerURL || !strings.Contains(err.Hint, "slash") {
		t.Errorf("got %#v", err)
	}
	err := r.refuse(token(`,"aud":["a","`+strings.Repeat("é", 2000)+`"]`), ReasonAud)
	if !strings.HasPrefix(err.Got, "a, é") || len(err.Got) > 520 || !utf8.ValidString(err.Got) || err.Want != resourceURL {
		t.Errorf("got %#v", err)
	}
}

func TestDescriptionsFitAChallenge(t *testing.T) {
	allowed := regexp.MustCompile(`^[\x20\x21\x23-\x5B\x5D-\x7E]+$`)
	for reason := range descriptions {
		if !allowed.MatchString(reason.Description()) {
			t.Errorf("%s: %q", reason, reason.Description())
		}
	}
}

func TestNewJWTLeavesNoCheckOff(t *testing.T) {
	for want, change := range map[string]func(*JWTConfig){
		"issuer":              func(c *JWTConfig) { c.Issuer = "" },
		"resource":            func(c *JWTConfig) { c.Resource = "" },
		"keys":                func(c *JWTConfig) { c.Keys = nil },
		"leeway":              func(c *JWTConfig) { c.Leeway = new(-time.Second) },
		"audience":            func(c *JWTConfig) { c.Audiences = []string{""} },
		"clients":             func(c *JWTConfig) { c.Clients = []string{""} },
		"claim":               func(c *JWTConfig) { c.Claims.Groups = []string{"a", ""} },
		`algorithms: "HS256"`: func(c *JWTConfig) { c.Algorithms = []string{"HS256"} },
		`algorithms: "none"`:  func(c *JWTConfig) { c.Algorithms = []string{"none"} },
	} {
		cfg := JWTConfig{Issuer: issuerURL, Resource: resourceURL, Keys: &jwks.Set{}}
		change(&cfg)
		if _, err := NewJWT(cfg); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzVerify(f *testing.F) {
	var file fixtures.File
	if err := json.Unmarshal([]byte(fixtures.VerifyCases), &file); err != nil {
		f.Fatal(err)
	}
	good := token("")
	f.Add(good, `,"scp":["a b",1],"groups":{"g":{}},"email":"e","email_verified":"true","nbf":1.5`)
	for _, c := range file.Cases {
		f.Add(c.Token, `,"aud":[{}]`)
	}
	f.Fuzz(func(t *testing.T, raw, members string) {
		r := newRig(t, JWTConfig{})
		if _, err := r.Verify(t.Context(), raw); (err == nil) != (raw == good) {
			t.Errorf("only the signed token may pass, got %v", err)
		}
		// Signed input reaches the code that reads claims.
		id, err := r.Verify(t.Context(), token(members))
		if refusal, ok := errors.AsType[*Error](err); ok && descriptions[refusal.Reason] != "" {
			return
		}
		if err != nil || id.ID == "" || id.Claims()["iss"] != issuerURL || id.Expires.Before(r.now) {
			t.Errorf("got %+v, %v", id, err)
		}
	})
}
