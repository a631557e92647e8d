package ops

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// This file is all that there is of a type of op that no other code has heard of. See new_type_test.go.
func init() { opTypes["Stamp"] = &stamp }

// stamp puts the op's name in the environment of every pod.
var stamp = opType{
	condition: "Stamping", reason: "StampStarted",
	phases: up, needsPods: true, everyByDefault: true,
	componentNames: func(*op) []string { return nil },

	edit: func(o *op) (changes []draft.Change) {
		for _, c := range o.components() {
			was, env := names(c.Spec.Env, func(v corev1.EnvVar) string { return v.Value }), []corev1.EnvVar{{Name: "BATCH", Value: o.state.Name}}
			changes = append(changes, set(c.Name, c.Path+"/env", "env", env, strings.Join(was, ""), o.state.Name)...)
		}
		return changes
	},

	expect: func(o *op) []target {
		return o.everyPod(func(its *layout.InstanceSet, name string) target {
			return o.rolled(its, name, func(pod *record.Object) bool { return o.mode.hasVersion(o, its, pod) })
		})
	},
}
