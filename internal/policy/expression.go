package policy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/jsonrpc"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

// Limits on one evaluation. Each JSON value that is read costs one unit, and a string one more
// for each bytesPerUnit. cel.CostLimit would not do: its bookkeeping takes time that grows with
// the square of a loop's length. The deadline is for loops over lists that an expression made.
const (
	maxCost      = 1_000_000
	bytesPerUnit = 64
	maxTime      = time.Second
)

// Expression is a compiled CEL condition.
type Expression struct {
	program                           cel.Program
	readsName, readsArgs, readsParams bool
	loops                             bool
}

// userFields are declared one by one, so that a misspelled one does not compile.
var userFields = map[string]struct {
	kind *cel.Type
	get  func(*verify.Identity) any
}{
	"user.id":        {cel.StringType, func(who *verify.Identity) any { return who.ID }},
	"user.via":       {cel.StringType, func(who *verify.Identity) any { return who.Via }},
	"user.subject":   {cel.StringType, func(who *verify.Identity) any { return who.Subject }},
	"user.issuer":    {cel.StringType, func(who *verify.Identity) any { return who.Issuer }},
	"user.client":    {cel.StringType, func(who *verify.Identity) any { return who.Client }},
	"user.email":     {cel.StringType, func(who *verify.Identity) any { return verifiedEmail(who) }},
	"user.write":     {cel.BoolType, func(who *verify.Identity) any { return who.Write }},
	"user.scopes":    {cel.ListType(cel.StringType), func(who *verify.Identity) any { return who.Scopes }},
	"user.instances": {cel.ListType(cel.StringType), func(who *verify.Identity) any { return who.Instances }},
	"user.groups": {cel.ListType(cel.StringType), func(who *verify.Identity) any {
		if who.GroupsUnknown { // An empty list would satisfy !("guests" in user.groups).
			return types.WrapErr(errLeftOut)
		}
		return who.Groups
	}},
}

var environment = sync.OnceValues(func() (*cel.Env, error) {
	object := cel.MapType(cel.StringType, cel.DynType)
	options := []cel.EnvOption{
		cel.Variable("claims", object), cel.Variable("name", cel.StringType),
		cel.Variable("args", object), cel.Variable("params", object),
		cel.CrossTypeNumericComparisons(true), cel.OptionalTypes(),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
	}
	for name, field := range userFields {
		options = append(options, cel.Variable(name, field.kind))
	}
	return cel.NewEnv(options...)
})

// Compile compiles the condition of a rule.
func Compile(source string) (*Expression, error) {
	if strings.TrimSpace(source) == "" {
		return nil, errors.New("is empty; give it an expression, or remove the option")
	}
	env, err := environment()
	if err != nil {
		return nil, fmt.Errorf("setting up CEL: %w", err)
	}
	checked, issues := env.Compile(source)
	if err := issues.Err(); err != nil {
		return nil, fmt.Errorf("%w\nthe variables are name, args, params, claims, %s",
			err, strings.Join(slices.Sorted(maps.Keys(userFields)), ", "))
	}
	if kind := checked.OutputType(); !kind.IsExactType(cel.BoolType) && !kind.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("the expression gives a %s; make it a comparison that is true or false", kind)
	}
	e := new(Expression)
	if err := e.inspect(checked.NativeRep()); err != nil {
		return nil, err
	}
	e.program, err = env.Program(checked, cel.InterruptCheckFrequency(1), cel.EvalOptions(cel.OptOptimize))
	return e, err
}

// CompileAllow compiles a condition that is checked before the request is read.
func CompileAllow(source string) (*Expression, error) {
	e, err := Compile(source)
	if err == nil && (e.readsName || e.readsArgs || e.readsParams) {
		return nil, errors.New("allow knows only user and claims; for name, args or params, use a tool, prompt or method rule")
	}
	return e, err
}

func (e *Expression) inspect(tree *ast.AST) (err error) {
	ast.PreOrderVisit(tree.Expr(), ast.NewExprVisitor(func(node ast.Expr) {
		switch node.Kind() {
		case ast.IdentKind:
			name := strings.TrimPrefix(node.AsIdent(), ".")
			e.readsName = e.readsName || name == "name"
			e.readsArgs = e.readsArgs || name == "args"
			e.readsParams = e.readsParams || name == "params"
		case ast.ComprehensionKind:
			e.loops = true
		case ast.CallKind:
			// A caller's own pattern could take any time, and a match cannot be interrupted.
			call := node.AsCall()
			if args := call.Args(); call.FunctionName() == overloads.Matches && args[len(args)-1].Kind() != ast.LiteralKind {
				err = errors.New("matches needs its pattern as one quoted string")
			}
		}
	}))
	return err
}

// unmet says why the expression does not hold, or "". CEL's own error texts quote values, so
// they go no further.
func (e *Expression) unmet(q question) string {
	if err := checkReadable(e.readsParams, q.params); err != nil {
		return "when cannot read params: " + err.Error()
	}
	if err := checkReadable(e.readsArgs, q.args); err != nil {
		return "when cannot read the arguments: " + err.Error()
	}
	result, err := e.evaluate(&variables{question: q})
	_, tooCostly := errors.AsType[interpreter.EvalCancelledError](err)
	switch {
	case err == nil && (result == types.True || q.listing && types.IsUnknown(result)):
		return ""
	case result == types.False:
		return "when is false"
	case errors.Is(err, errLeftOut):
		return "when " + errLeftOut.Error()
	case errors.Is(err, errOtherCase):
		return "when " + errOtherCase.Error()
	case tooCostly || errors.Is(err, context.DeadlineExceeded):
		return "when is over its limit of cost or time"
	}
	return "when gives neither true nor false: a key that it reads is missing, or has another type"
}

func checkReadable(isRead bool, object []byte) error {
	if !isRead || absent(object) {
		return nil
	}
	return jsonrpc.CheckObject(object)
}

func (e *Expression) evaluate(vars *variables) (result ref.Val, err error) {
	if !e.loops {
		result, _, err = e.program.Eval(vars)
		return result, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), maxTime)
	defer cancel()
	result, _, err = e.program.ContextEval(ctx, vars)
	return result, err
}

// variables makes each value when an expression first reads it.
type variables struct {
	question
	claimsValue, argsValue, paramsValue ref.Val
	cost                                int
}

func (v *variables) Parent() cel.Activation { return nil }

func (v *variables) ResolveName(name string) (any, bool) {
	switch name {
	case "name":
		return v.name, true
	case "args":
		return v.sent(&v.argsValue, v.args), true
	case "params":
		return v.sent(&v.paramsValue, v.params), true
	case "claims":
		if v.claimsValue == nil {
			v.claimsValue = (&decoder{cost: &v.cost}).claims(v.who)
		}
		return v.claimsValue, true
	}
	if field, ok := userFields[name]; ok {
		return field.get(v.who), true
	}
	return nil, false
}

func (v *variables) sent(value *ref.Val, text []byte) ref.Val {
	if v.listing {
		return types.NewUnknown(0, nil)
	}
	if *value == nil {
		*value = (&decoder{cost: &v.cost, refuseOtherCase: true}).object(text)
	}
	return *value
}
