package audit

import (
	"errors"
	"reflect"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"

	"github.com/opslog/opslog/executor/explain"
)

// The limits of an expression: its characters, and its cost for one entry in CEL's units.
const (
	maxWhereLength = 4096
	maxWhereCost   = 20_000
)

// compile checks an expression against the fields of Item, so that a misspelt one is an error and not an empty answer.
// An entry does not fit if the answer depends on something that it lacks.
func compile(where string) (func(*Item) (bool, error), error) {
	if where == "" {
		return func(*Item) (bool, error) { return true, nil }, nil
	}
	env, checked, err := checkWhere(where)
	if err != nil {
		return nil, err
	}
	if !checked.OutputType().IsExactType(cel.BoolType) {
		return nil, explain.Invalid("where: the expression must be true or false, and is a %s", checked.OutputType())
	}
	program, err := env.Program(checked, cel.CostLimit(maxWhereCost), cel.EvalOptions(cel.OptOptimize))
	if err != nil {
		return nil, explain.Invalid("where: %s", err)
	}
	return func(item *Item) (bool, error) {
		value, _, err := program.Eval(map[string]any{"item": item})
		switch {
		case err == nil:
			return value.Value() == true, nil
		case isAbsence(err):
			return false, nil
		}
		return false, explain.Invalid("where: at record %d: %s", item.Seq, err)
	}, nil
}

// checkWhere takes record numbers for ints, or else for uints, as in item.seq % 2u == 0u.
// CEL has no type that is both, and dyn would let item.seq == "7" pass.
func checkWhere(where string) (*cel.Env, *cel.Ast, error) {
	var fewest []*cel.Error
	for _, signed := range []bool{true, false} {
		env, err := whereEnv(signed)
		if err != nil {
			return nil, nil, err
		}
		checked, issues := env.Compile(where)
		if issues.Err() == nil {
			return env, checked, nil
		}
		if fewest == nil || len(issues.Errors()) < len(fewest) {
			fewest = issues.Errors()
		}
	}
	return nil, nil, explain.Invalid("where: column %d: %s; an example is item.type == \"Restart\" && !item.verified",
		fewest[0].Location.Column()+1, fewest[0].Message)
}

func whereEnv(signed bool) (*cel.Env, error) {
	wrapFields := func(env *cel.Env) (*cel.Env, error) {
		return cel.CustomTypeProvider(itemFields{Provider: env.CELTypeProvider(), signed: signed})(env)
	}
	return cel.NewEnv(ext.NativeTypes(reflect.TypeFor[Item](), ext.ParseStructTag("json")), wrapFields,
		cel.Variable("item", cel.ObjectType("audit.Item")), cel.CrossTypeNumericComparisons(true),
		cel.ParserExpressionSizeLimit(maxWhereLength))
}

var errAbsent = errors.New("the entry has no such value")

// isAbsence goes by the text for a key or an index, since cel-go does not export the type of those errors.
func isAbsence(err error) bool {
	text := err.Error()
	return errors.Is(err, errAbsent) || strings.HasPrefix(text, "no such key: ") || strings.HasPrefix(text, "index out of bounds: ")
}

// itemFields corrects cel-go's view of Go structs, in which an absent time is 1970 and an absent link is one with empty fields.
type itemFields struct {
	types.Provider
	// signed makes an int of every uint.
	signed bool
}

func (p itemFields) FindStructFieldType(structType, name string) (*types.FieldType, bool) {
	native, found := p.Provider.FindStructFieldType(structType, name)
	if !found {
		return nil, false
	}
	field := &types.FieldType{Type: native.Type}
	if p.signed && native.Type.Kind() == types.UintKind {
		field.Type = types.IntType
	}
	field.IsSet = func(owner any) bool { return isStruct(owner) && native.IsSet(owner) }
	field.GetFrom = func(owner any) (any, error) {
		switch kind := native.Type.Kind(); {
		case !isStruct(owner), kind == types.TimestampKind && !native.IsSet(owner):
			return nil, errAbsent
		case kind == types.StructKind && !native.IsSet(owner):
			// With an error here, !has(item.approval.actor) would miss the ops that nobody approved.
			return types.NullValue, nil
		}
		value, err := native.GetFrom(owner)
		if seq, unsigned := value.(uint64); unsigned && p.signed {
			return int64(seq), err
		}
		return value, err
	}
	return field, true
}

// isStruct is false of the null that stands for an absent link.
func isStruct(value any) bool {
	return reflect.Indirect(reflect.ValueOf(value)).Kind() == reflect.Struct
}
