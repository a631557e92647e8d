package replay

import (
	"errors"
	"testing"

	"github.com/opslog/opslog/events/record"
)

func TestNoPatchIsDroppedAfterAFault(t *testing.T) {
	const first, second = `{"kind": "Pod", "metadata": {"name": "a"}, "pod": {"node": "n"},}`, `{"kind": "Pod", "metadata": {"name": "b"}, "pod": {"node": "n"}}`
	if patches, err := ParsePatches([]byte(first + "\n" + second)); !errors.Is(err, ErrBadPatch) {
		t.Errorf("as a stream: %v, %v", patches, err)
	}
	if patches, err := ParsePatches([]byte(first + "\n---\n" + second)); len(patches) != 2 {
		t.Errorf("as YAML: %v, %v", patches, err)
	}
}

func TestAPatchKeepsTheSummaryOfItsKind(t *testing.T) {
	backup := record.Object{Task: &record.Task{Phase: "Running"}, Backup: &record.Backup{}}
	if _, err := (Patch{Fields: jsonObject{"metadata": jsonObject{}, "task": jsonObject{"phase": "Failed"}}}).applySummary(backup); err != nil {
		t.Error(err)
	}
	for _, fields := range []jsonObject{{"task": nil}, {"node": jsonObject{}}} {
		fields["metadata"] = jsonObject{}
		if _, err := (Patch{Fields: fields}).applySummary(backup); err == nil {
			t.Errorf("%v was applied", fields)
		}
	}
}
