package draft

import (
	"bytes"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
)

// Status returns what makes the step that turns o's status from was into wanted,
// or nil if they are the same. Only the fields that the two model are written.
func Status(o *record.Object, was, wanted any, why string) func() record.Step {
	// Most turns change nothing, and this costs far less than encoding.
	if reflect.DeepEqual(was, wanted) {
		return nil
	}
	before, after := JSON(was), JSON(wanted)
	if sameOnceRedacted(before, after) {
		return nil
	}
	return func() record.Step {
		// All of wanted is sent, so the write is right even if was is stale.
		return Patch(record.VerbStatus, o, Fields{"status": withRemovals(AsFields(before), AsFields(after))}, why)
	}
}

// sameOnceRedacted reports whether recorded could be what the log holds of wanted.
// A password may be any word, and is cut out of our own messages too.
func sameOnceRedacted(recorded, wanted []byte) bool {
	if !bytes.Contains(recorded, []byte(record.Redacted)) {
		return bytes.Equal(recorded, wanted)
	}
	pattern := strings.ReplaceAll(regexp.QuoteMeta(string(recorded)), regexp.QuoteMeta(record.Redacted), `(?:[^"\\]|\\.)+`)
	same, _ := regexp.Match("^"+pattern+"$", wanted)
	return same
}

// AsFields decodes what JSON made of a struct.
func AsFields(raw []byte) (f Fields) {
	if err := json.Unmarshal(raw, &f); err != nil {
		panic("not a JSON object: " + err.Error())
	}
	return f
}

func withRemovals(before, after Fields) Fields {
	for key, old := range before {
		oldFields, _ := old.(Fields)
		switch value := after[key].(type) {
		case nil:
			after[key] = nil
		case Fields:
			withRemovals(oldFields, value)
		}
	}
	return after
}

// WriteClusterStatus takes the step that gives the Cluster a status, unless it has that already.
// The words of the shown waits go where their keys say. Whether the Cluster has them is
// known from the last write, and not from reading its messages, so rewording them writes nothing.
func (d *Draft) WriteClusterStatus(wanted appsv1.ClusterStatus, shown map[string][]record.Wait, why string) []record.Wait {
	cluster := d.View.Cluster()
	was := record.As[appsv1.Cluster](cluster).Status
	was.Conditions, wanted.Conditions = slices.Clone(was.Conditions), slices.Clone(wanted.Conditions)
	for key, waits := range shown {
		shown[key] = withoutEvidence(waits)
	}
	for key := range shown {
		*messageAt(&wanted, key) = wait.Placeholder(key, wait.Fingerprint(shown))
		if message := messageAt(&was, key); message != nil && *message != "" {
			*message = wait.Placeholder(key, d.Shown())
		}
	}
	makeStep := Status(cluster, was, wanted, why)
	if makeStep == nil {
		return nil
	}
	step := makeStep()
	step.Waits = shown
	return d.Try(step)
}

// withoutEvidence leaves out what the words do not use, and what would be a reason to write them again.
func withoutEvidence(waits []record.Wait) []record.Wait {
	waits = slices.Clone(waits)
	for i := range waits {
		waits[i].Evidence = nil
	}
	return waits
}

func messageAt(status *appsv1.ClusterStatus, key string) *string {
	if key == wait.InMessage {
		return &status.Message
	}
	if condition := meta.FindStatusCondition(status.Conditions, key); condition != nil {
		return &condition.Message
	}
	return nil
}

// Shown returns the fingerprint of the waits that the Cluster's status is known to show.
func (d *Draft) Shown() string {
	for _, r := range d.View.Results {
		if r.Step.Verb != record.VerbStatus {
			continue
		}
		if !succeeded(r) {
			return ""
		}
		return wait.Fingerprint(r.Step.Waits)
	}
	return d.View.Memory.Shown
}
