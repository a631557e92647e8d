package vars

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/record"
)

// reference matches $(NAME), and $$(NAME), which escapes it.
var reference = regexp.MustCompile(`\$?\$\([^)]+\)`)

func escaped(match string) bool { return strings.HasPrefix(match, "$$") }

func hasReference(text string) bool {
	return slices.ContainsFunc(reference.FindAllString(text, -1), func(match string) bool { return !escaped(match) })
}

func unescape(text string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if escaped(match) {
			return match[1:]
		}
		return match
	})
}

// expand returns the values with those of the vars that they name. What is escaped or unknown stays as it is.
func expand(vars []record.Var) map[string]string {
	values := map[string]string{}
	for _, v := range vars {
		if !v.Unset {
			values[v.Name] = v.Value
		}
	}
	// A few vars that repeat each other could otherwise fill the memory. No ConfigMap holds more.
	room := corev1.MaxSecretSize
	for _, v := range vars {
		if v.Unset {
			continue
		}
		values[v.Name] = reference.ReplaceAllStringFunc(v.Value, func(match string) string {
			name := match[len("$(") : len(match)-1]
			if value, known := values[name]; known && !escaped(match) && name != v.Name && room >= 0 {
				room -= len(value)
				return value
			}
			return match
		})
	}
	return values
}

// Expand returns the final value of one of the vars, whose expressions have been applied, and whether it is set.
func Expand(vars []record.Var, name string) (string, bool) {
	value, set := expand(vars)[name]
	return unescape(value), set
}
