package vars

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
)

// deliver sorts the values by who may get them, and how.
func (r *resolver) deliver(values []value) {
	result := &r.result
	result.Plain, result.ForTemplates, result.FromConfigMaps = map[string]string{}, map[string]string{}, map[string]string{}
	result.Expressions = map[string]record.Expression{}
	// The planner can expand the public ones anywhere. Templates also see a credential that a ServiceDescriptor spells out.
	var public, known []record.Var
	for _, v := range values {
		// These come first, since the kubelet expands only what is earlier in the list.
		if v.from != nil || v.credential {
			result.Env = append(result.Env, corev1.EnvVar{Name: v.Name, Value: v.Value, ValueFrom: v.from})
		}
		if v.from == nil && !v.pending && v.Expression == "" {
			if known = append(known, v.Var); !v.credential {
				public = append(public, v.Var)
			}
		}
	}
	forEnv, forTemplates := expand(public), expand(known)
	for _, v := range values {
		switch inputs := inputsOf(v, values); {
		case v.from == nil && !v.credential:
			r.addToEnv(v, forEnv[v.Name], inputs)
			r.addForTemplates(v, forTemplates[v.Name], inputs)
		case v.from == nil:
			r.addForTemplates(v, forTemplates[v.Name], inputs)
		case v.Key != nil:
			result.FromConfigMaps[v.Name] = r.placeholder(v.Name, inputs, inputs)
		}
	}
}

func (r *resolver) addToEnv(v value, expanded string, inputs inputs) {
	result, entry := &r.result, corev1.EnvVar{Name: v.Name, Value: expanded}
	plain := !hasReference(expanded)
	if inputs.any(hasExpression) {
		plain = !inputs.any(isPrivate)
		if inputs.any(isPending) {
			result.Incomplete = result.Incomplete || !plain
			return
		}
		entry.Value = r.placeholder(v.Name, inputs, inputs)
	} else if v.pending {
		return
	}
	// A var that only names one that the kubelet reads gets the same source.
	for _, other := range inputs {
		if other.from != nil && entry.Value == "$("+other.Name+")" {
			entry.Value, entry.ValueFrom = "", other.from
		}
	}
	if result.Env = append(result.Env, entry); plain {
		result.Plain[v.Name] = unescape(entry.Value)
	}
}

func (r *resolver) addForTemplates(v value, expanded string, inputs inputs) {
	needsExecutor := inputs.any(func(in value) bool { return hasExpression(in) || in.byRole })
	switch {
	case inputs.any(isPending), inputs.any(hasExpression) && inputs.any(isPrivate):
	case needsExecutor:
		// Files are rendered again when this changes. If roles counted, each failover could roll the pods, and so cause the next.
		lasting := slices.Clone(inputs)
		for i := range lasting {
			if lasting[i].byRole {
				lasting[i].Value = "any role"
			}
		}
		r.result.ForTemplates[v.Name] = r.placeholder(v.Name, inputs, lasting)
	default:
		r.result.ForTemplates[v.Name] = unescape(expanded)
	}
}

// placeholder returns what stands for a var that the executor works out from inputs. It changes when identity does.
func (r *resolver) placeholder(name string, inputs, identity inputs) string {
	placeholder := record.ExpressionPrefix + record.ShortHash(draft.JSON([]any{r.self.Workload, name, identity.vars()}))
	r.result.Expressions[placeholder] = record.Expression{Name: name, Vars: inputs.vars()}
	return placeholder
}

// inputs holds a var and all that its value may depend on, in the definition's order.
type inputs []value

func (in inputs) any(is func(value) bool) bool { return slices.ContainsFunc(in, is) }

func hasExpression(v value) bool { return v.Expression != "" }
func isPending(v value) bool     { return v.pending }

// isPrivate reports whether a value is a credential, or is kept in a Secret.
func isPrivate(v value) bool { return v.credential || v.from != nil && v.Key == nil }

// vars leaves out those that only the kubelet reads.
func (in inputs) vars() (all []record.Var) {
	for _, v := range in {
		if v.from == nil || v.Key != nil {
			all = append(all, v.Var)
		}
	}
	return all
}

func inputsOf(v value, all []value) inputs {
	if v.Expression == "" && !hasReference(v.Value) {
		return inputs{v}
	}
	needed := map[string]bool{v.Name: true}
	for due := []value{v}; len(due) > 0; due = due[1:] {
		reads := readsOf(due[0])
		for _, other := range all {
			if !needed[other.Name] && reads(other) {
				needed[other.Name], due = true, append(due, other)
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(other value) bool { return !needed[other.Name] })
}

var (
	word        = regexp.MustCompile(`\w+`)
	action      = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
	lookUp      = regexp.MustCompile(`(index|hasKey|get)\s+[.$]\s+"\w+"[\s)}|]`)
	allTheVars  = regexp.MustCompile(`[\s({|][.$][\s)}|]`)
	notInAField = strings.NewReplacer("-", "_")
)

// FieldName returns the name under which an expression finds a var.
func FieldName(name string) string { return notInAField.Replace(name) }

// readsOf errs toward more. An expression that cannot be read, or that takes all the vars at once, gets all but the credentials.
func readsOf(v value) func(other value) bool {
	actions := strings.Join(action.FindAllString(v.Expression, -1), "")
	readsAll := strings.Contains(v.Expression, record.DigestPrefix) || allTheVars.MatchString(lookUp.ReplaceAllString(actions, ""))
	words, text := word.FindAllString(actions, -1), v.Value+v.Expression
	return func(other value) bool {
		mentioned := slices.Contains(words, FieldName(other.Name)) || strings.Contains(text, "$("+other.Name+")")
		return mentioned || readsAll && !isPrivate(other)
	}
}
