package reconfigure

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/cuecontext"
	kjson "k8s.io/apimachinery/pkg/util/json"

	parametersv1 "github.com/opslog/opslog/apis/parameters/v1alpha1"
	"github.com/opslog/opslog/executor/reconfigure/configfile"
)

// compile returns the CUE definition whose fields are the parameters: the one that topLevelKey names, or else the first.
func compile(schema *parametersv1.ParametersSchema) (cue.Value, error) {
	if schema.CUE == "" {
		return cue.Value{}, errors.New("it has no cue, and opslog reads no other form")
	}
	root := cuecontext.New().CompileString(schema.CUE)
	fields, err := root.Fields(cue.Definitions(true))
	if err != nil {
		return root, err
	}
	for fields.Next() {
		if name := fields.Selector(); name.IsDefinition() && (schema.TopLevelKey == "" || name.String() == "#"+schema.TopLevelKey) {
			return fields.Value(), nil
		}
	}
	return root, fmt.Errorf("it has no definition #%s", schema.TopLevelKey)
}

// constraint returns what a section allows of a parameter. That it is open, with "...", makes no name known.
func constraint(section cue.Value, name string) (cue.Value, bool) {
	if name == "" {
		return section, section.IncompleteKind() != cue.StructKind
	}
	fields, err := section.Fields(cue.Optional(true))
	if err != nil {
		return section, false
	}
	for fields.Next() {
		label := strings.TrimSpace(fields.Selector().Unquoted())
		if rest, within := strings.CutPrefix(name, label+"."); within && rest != "" {
			if found, known := constraint(fields.Value(), rest); known {
				return found, true
			}
		} else if label == name {
			return constraint(fields.Value(), "")
		}
	}
	each := section.LookupPath(cue.MakePath(cue.AnyString))
	if !each.Exists() || each.IncompleteKind() == cue.TopKind {
		return each, false
	}
	if each.IncompleteKind() != cue.StructKind {
		return each, true
	}
	_, rest, _ := strings.Cut(name, ".")
	return constraint(each, rest)
}

// judge returns a value with the first type in which a constraint admits it.
func judge(allowed cue.Value, value configfile.Value) (configfile.Value, error) {
	admits := func(data any) bool {
		return allowed.Unify(allowed.Context().Encode(data)).Validate(cue.Concrete(true)) == nil
	}
	as := func(t configfile.Type) (configfile.Value, error) {
		return configfile.Value{Text: value.Text, Type: t}, nil
	}
	list := []any{}
	isList := value.Text == "" || kjson.Unmarshal([]byte(value.Text), &list) == nil
	if isList && (value.Type == configfile.List || allowed.IncompleteKind() == cue.ListKind) && admits(list) {
		return as(configfile.List)
	}
	if value.Type == configfile.List {
		return value, rejection(allowed)
	}
	bare := unquoted(value.Text)
	if n, isInt := new(big.Int).SetString(bare, 10); isInt && admits(n) {
		return as(configfile.Number)
	}
	if n, err := strconv.ParseFloat(bare, 64); err == nil && !math.IsInf(n, 0) && !math.IsNaN(n) {
		// The exponent makes CUE take even a whole number for a float.
		if admits(allowed.Context().CompileString(strconv.FormatFloat(n, 'e', -1, 64))) {
			return as(configfile.Number)
		}
	}
	if b, err := strconv.ParseBool(bare); err == nil && admits(b) {
		return as(configfile.Bool)
	}
	if n := withUnit(allowed, bare); n != nil && admits(n) || admits(bare) {
		return as(configfile.String)
	}
	return value, rejection(allowed)
}

func unquoted(text string) string {
	if len(text) >= 2 && strings.ContainsRune(`"'`, rune(text[0])) && text[len(text)-1] == text[0] {
		return text[1 : len(text)-1]
	}
	return text
}

// rejection quotes the schema, since CUE's own error would quote the value.
func rejection(allowed cue.Value) error {
	return fmt.Errorf("the addon's schema rejects the value; it allows %.300s", strings.Join(strings.Fields(fmt.Sprint(allowed)), " "))
}
