package kinds

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

// managed selects what KubeBlocks, or an engine in its place, has made.
const managed = apis.LabelManagedBy + "=" + apis.ManagedBy

var fullManifest = Conversion{Full: true}

// summarized takes the kind's Go type from the function: *unstructured.Unstructured, or one of k8s.io/api.
func summarized[T runtime.Object](summarize func(*redact.Redactor, T, *record.Object) error) Conversion {
	c := Conversion{Summarize: func(r *redact.Redactor, obj runtime.Object, o *record.Object) error { return summarize(r, obj.(T), o) }}
	if t := reflect.TypeFor[T](); t != reflect.TypeFor[*unstructured.Unstructured]() {
		c.builtIn = t
	}
	return c
}

func metadataOnly[T runtime.Object]() Conversion {
	return summarized(func(*redact.Redactor, T, *record.Object) error { return nil })
}

var (
	observe    = []record.Mode{record.ModeObserve}
	operate    = []record.Mode{record.ModeOperate}
	standalone = []record.Mode{record.ModeStandalone}
	writing    = slices.Concat(operate, standalone)
	everyMode  = slices.Concat(observe, writing)
)

// watch may be given more verbs than those that watching takes.
func watch(modes []record.Mode, more ...string) Access {
	return Access{Modes: modes, Watch: true, Verbs: slices.Concat(more, []string{"get", "list", "watch"})}
}

func allow(modes []record.Mode, verbs ...string) Access { return Access{Modes: modes, Verbs: verbs} }

func (a Access) on(subresource string) Access {
	a.Subresource = subresource
	return a
}

func (a Access) optional(without string) Access {
	a.Without = without
	return a
}
