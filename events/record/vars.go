package record

import corev1 "k8s.io/api/core/v1"

// ExpressionPrefix begins every string that stands in for a var which only the executor can work out.
const ExpressionPrefix = "opslog-expression:"

// Expression is such a var, with all that its value depends on.
type Expression struct {
	Name string `json:"name"`
	// Vars holds that var and those that it reads, in the definition's order.
	Vars []Var `json:"vars"`
}

// Var is a definition's var as its source gave it, before its expression and before $(NAME) is expanded.
type Var struct {
	Name  string `json:"name"`
	Value string `json:"value,omitempty"`
	// Unset says that its source has no value.
	Unset bool `json:"unset,omitempty"`
	// Key is where the value is, if that is a ConfigMap.
	Key        *corev1.ConfigMapKeySelector `json:"key,omitempty"`
	Expression string                       `json:"expression,omitempty"`
}
