package custom

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"text/template"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/redact"
)

// concealed is the error of a write, less the values that it sent. A webhook may quote those, and the recorded step does not name them.
type concealed struct {
	err    error
	values []string
}

func (c concealed) Error() string { return redact.ScrubValues(c.err.Error(), c.values) }

func (c concealed) Unwrap() error { return c.err }

func conceal(err error, values []string) error {
	if err == nil {
		return nil
	}
	return concealed{err, values}
}

// ConcealAdded returns the error of a create without the values that Complete has added to its manifest.
func ConcealAdded(err error, manifest, completed []byte) error {
	recorded := envValues(manifest)
	return conceal(err, slices.DeleteFunc(envValues(completed), func(value string) bool { return slices.Contains(recorded, value) }))
}

func envValues(manifest []byte) (values []string) {
	var podOrJob struct {
		Spec struct {
			Containers []corev1.Container
			Template   corev1.PodTemplateSpec
		}
	}
	_ = json.Unmarshal(manifest, &podOrJob) // Complete has read it.
	for _, c := range slices.Concat(podOrJob.Spec.Containers, podOrJob.Spec.Template.Spec.Containers) {
		for _, variable := range c.Env {
			values = append(values, variable.Value)
		}
	}
	return values
}

// plainCause matches as much of the cause of a template's failure as cannot be a value.
var plainCause = regexp.MustCompile(`^(error calling \w+(: (incompatible types|invalid type) for comparison)?|` +
	`(nil pointer evaluating|can't evaluate field) .*|range can't iterate|it (makes|takes) .*)`)

// withoutValues says where an expression has failed. The rest of its error may quote any part of a parameter or of the Cluster.
func withoutValues(err error) string {
	if _, ran := errors.AsType[template.ExecError](err); !ran {
		return err.Error()
	}
	where, cause, _ := strings.Cut(err.Error(), ">: ")
	return strings.TrimSuffix(where+">: "+plainCause.FindString(cause), ": ")
}
