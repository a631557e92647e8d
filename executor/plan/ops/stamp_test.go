package ops

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// This file is all that there is of a type of op that no other code has heard of. See new_type_test.go.
func init() { kinds["Stamp"] = &stamp }

// stamp puts the op's name in the environment of every pod.
var stamp = kind{
	condition: "Stamping", reason: "StampStarted",
	phases: up, needsPods: true, everyByDefault: true,
	components: func(*op) []string { return nil },

	edit: func(o *op) (changes []draft.Change) {
		for _, g := range o.groups() {
			was, env := names(g.Spec.Env, func(v corev1.EnvVar) string { return v.Value }), []corev1.EnvVar{{Name: "BATCH", Value: o.state.Name}}
			changes = append(changes, set(g.Name, g.Path+"/env", "env", env, strings.Join(was, ""), o.state.Name)...)
		}
		return changes
	},

	expect: func(o *op) []target {
		return o.everyPod(func(c *layout.Component, name string) target {
			return o.rolled(c, name, func(pod *record.Object) bool { return o.p.workload.Current(c, pod) })
		})
	},
}
