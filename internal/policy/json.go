package policy

import (
	"bytes"
	"errors"
	"math"
	"strconv"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/jsonrpc"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

var (
	errOtherCase = errors.New("reads a key that the request spells in another letter case")
	errLeftOut   = errors.New("reads groups or a claim that the issuer left out of the token")
)

// encoded is a valid JSON value that no expression has read yet.
type encoded []byte

// worthKeeping is the size from which a value is decoded once, however often a loop reads it.
const worthKeeping = 256

// decoder is a [types.Adapter] that decodes JSON one level at a time, so that a rule about one
// argument builds no tree of the others.
type decoder struct {
	// refuseOtherCase is for what the upstream reads too: has(args.force) must not be false
	// for a "Force" that it might obey.
	refuseOtherCase bool
	kept            map[*byte]ref.Val
	cost            *int
}

func (d *decoder) NativeToValue(value any) ref.Val {
	text, ok := value.(encoded)
	if !ok {
		return types.DefaultTypeAdapter.NativeToValue(value)
	}
	if text[0] == '"' {
		d.charge(len(text) / bytesPerUnit)
	}
	d.charge(1)
	if len(text) < worthKeeping {
		return d.decode(text)
	}
	if d.kept == nil {
		d.kept = map[*byte]ref.Val{}
	}
	if d.kept[&text[0]] == nil {
		d.kept[&text[0]] = d.decode(text)
	}
	return d.kept[&text[0]]
}

// charge ends the evaluation the way CEL's own limits do: Eval recovers this panic.
func (d *decoder) charge(units int) {
	if *d.cost += units; *d.cost > maxCost {
		panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded})
	}
}

func (d *decoder) decode(text []byte) ref.Val {
	switch text[0] {
	case '{':
		return d.object(text)
	case '[':
		var elements []encoded
		for _, element := range jsonrpc.Members(text) {
			elements = append(elements, element)
		}
		return types.NewDynamicList(d, elements)
	case '"':
		return types.String(jsonrpc.Text(text))
	case 'n':
		return types.NullValue
	case 't', 'f':
		return types.Bool(text[0] == 't')
	}
	return number(string(text))
}

// maxNumber is the length of the longest number, which fits any double written out.
const maxNumber = 400

// number makes an int of a whole number however it is spelled, and a double of any other.
func number(text string) ref.Val {
	// Past some length parsers round differently, by any amount: Go reads 0.<many zeros>1e<as many> as 0.
	if len(text) > maxNumber {
		return types.NewErr("a number is too long")
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return types.Int(n)
	}
	f, _ := strconv.ParseFloat(text, 64) // Out of range is an infinity, which compares as it should.
	if f == math.Trunc(f) && math.Abs(f) < 1<<53 {
		return types.Int(f)
	}
	return types.Double(f)
}

func absent(text []byte) bool { return len(text) == 0 || string(text) == "null" }

func (d *decoder) object(text []byte) *object {
	o := &object{decoder: d, members: map[string]any{}}
	if !absent(text) {
		for name, value := range jsonrpc.Members(text) {
			o.members[name] = encoded(value)
		}
	}
	o.Mapper = types.NewStringInterfaceMap(d, o.members)
	if d.refuseOtherCase {
		o.doubt = o.otherCase
	}
	return o
}

func (d *decoder) claims(who *verify.Identity) ref.Val {
	claims := d.object(who.RawClaims())
	claims.doubt = func(key string) error {
		// OpenID Connect Core section 5.6.2 names the claims that are kept elsewhere.
		elsewhere, _ := claims.members["_claim_names"].(encoded)
		if _, listed := d.object(elsewhere).members[key]; listed || key == "groups" && who.GroupsUnknown {
			return errLeftOut
		}
		return nil
	}
	return claims
}

// object is a map in which looking for a key that is not there may be an error.
type object struct {
	traits.Mapper
	decoder *decoder
	members map[string]any
	doubt   func(missingKey string) error
}

func (o *object) otherCase(key string) error {
	o.decoder.charge(len(o.members))
	want := jsonrpc.AppendFolded(nil, key)
	var got []byte
	for name := range o.members {
		if got = jsonrpc.AppendFolded(got[:0], name); bytes.Equal(got, want) {
			return errOtherCase
		}
	}
	return nil
}

func (o *object) Find(key ref.Val) (ref.Val, bool) {
	value, found := o.Mapper.Find(key)
	if name, ok := key.(types.String); ok && !found && o.doubt != nil {
		if err := o.doubt(string(name)); err != nil {
			return types.WrapErr(err), false
		}
	}
	return value, found
}

func (o *object) Contains(key ref.Val) ref.Val {
	value, found := o.Find(key)
	if !found && types.IsError(value) {
		return value
	}
	return types.Bool(found)
}
