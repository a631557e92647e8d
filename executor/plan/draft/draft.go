// Package draft holds a decision while the planners make it.
// It is not a supported API.
package draft

import (
	"bytes"
	"fmt"
	"reflect"
	"regexp"
	"time"

	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store/view"
)

// Draft is a decision in the making.
type Draft struct {
	View  *view.View
	Now   time.Time
	Steps []record.Step
	// Wake is the first time at which the same view could give another decision, or zero.
	Wake time.Time
	// Edited says that a step edits the Cluster, which makes the view's copy stale.
	Edited bool

	// known holds every attempt as of the latest outcomes, and kept those that still matter.
	known, kept map[string]record.Attempt
	stepBytes   int
}

// New starts a decision from the outcomes of the one before.
func New(v *view.View, now time.Time) *Draft {
	d := &Draft{View: v, Now: now}
	d.absorb()
	return d
}

// Mode returns the mode that the engine ran in.
func (d *Draft) Mode() record.Mode { return d.View.Epoch.Mode }

// Reached reports whether t has come. If not, it asks to be woken then.
func (d *Draft) Reached(t time.Time) bool {
	if !d.Now.Before(t) {
		return true
	}
	if d.Wake.IsZero() || t.Before(d.Wake) {
		d.Wake = t
	}
	return false
}

// Ref names an object in the Cluster's namespace.
func (d *Draft) Ref(kind record.Kind, name string) record.Ref {
	return record.Ref{Kind: kind, Namespace: d.View.Key.Namespace, Name: name}
}

// Delete returns the step that deletes exactly o.
func Delete(o *record.Object, why string) record.Step {
	return record.Step{Verb: record.VerbDelete, Target: o.Ref, UID: o.UID, Why: why}
}

// KeyedDigest matches the part of a digest that depends on the secret, which leaves out its outline.
var KeyedDigest = regexp.MustCompile(record.DigestPrefix + "[0-9a-f]+")

// Fields is a JSON object.
type Fields = map[string]any

// Patch returns a step that merges fields into exactly o.
func Patch(verb record.Verb, o *record.Object, fields Fields, why string) record.Step {
	metadata, _ := fields["metadata"].(Fields)
	if metadata == nil {
		metadata = Fields{}
	}
	metadata["uid"] = o.UID
	fields["metadata"] = metadata
	return record.Step{Verb: verb, Target: o.Ref, UID: o.UID, Why: why, Body: JSON(fields)}
}

// Annotate returns a step that sets annotations of exactly o. A nil value removes one.
func Annotate(o *record.Object, annotations Fields, why string) record.Step {
	return Patch(record.VerbPatch, o, Fields{"metadata": Fields{"annotations": annotations}}, why)
}

// JSON encodes a value made of API types, maps and slices, which cannot fail.
func JSON(value any) json.RawMessage {
	raw, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("encode %T: %v", value, err))
	}
	return raw
}

// Same reports whether two values would be recorded alike. Most turns change nothing, which shows without encoding.
func Same(a, b any) bool { return reflect.DeepEqual(a, b) || bytes.Equal(JSON(a), JSON(b)) }
