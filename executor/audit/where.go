package audit

import (
	"reflect"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/ext"

	"github.com/opslog/opslog/executor/explain"
)

// The limits of an expression: its characters, and its cost for one entry in CEL's units.
const (
	maxWhereLength = 4096
	maxWhereCost   = 20_000
)

// compile checks an expression against the fields of Item, so that a misspelt one is an error and not an empty answer.
func compile(where string) (func(*Item) (bool, error), error) {
	if where == "" {
		return func(*Item) (bool, error) { return true, nil }, nil
	}
	env, err := cel.NewEnv(ext.NativeTypes(reflect.TypeFor[Item](), ext.ParseStructTag("json")),
		cel.Variable("item", cel.ObjectType("audit.Item")), cel.ParserExpressionSizeLimit(maxWhereLength))
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(where)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, explain.Invalid("where: column %d: %s; an example is item.type == \"Restart\" && !item.verified",
			first.Location.Column()+1, first.Message)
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
		if err != nil {
			return false, explain.Invalid("where: at record %d: %s", item.Seq, err)
		}
		return value.Value() == true, nil
	}, nil
}
