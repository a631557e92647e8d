package draft

import (
	"bytes"
	"encoding/json"

	"github.com/opslog/opslog/events/record"
)

// Status returns the step that turns o's status from was into wanted, and
// whether they differ. Only the fields that the two model are written.
func Status(o *record.Object, was, wanted any, why string) (record.Step, bool) {
	before, after := JSON(was), JSON(wanted)
	if bytes.Equal(before, after) {
		return record.Step{}, false
	}
	// All of wanted is sent, so the write is right even if was is stale.
	return Patch(record.VerbStatus, o, Fields{"status": withRemovals(AsFields(before), AsFields(after))}, why), true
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
