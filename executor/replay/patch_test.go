package replay

import (
	"errors"
	"testing"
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
