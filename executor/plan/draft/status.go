package draft

import (
	"bytes"
	"reflect"
	"regexp"
	"strings"

	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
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
