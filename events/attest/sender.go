package attest

import (
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/events/record"
)

// StampSender returns the annotations that name sender as the author of what the engine writes
// for them: u, over old. They stand beside the stamps, which name the engine, and outrank those.
func (s *Stamper) StampSender(
	kind record.Kind, old, u *unstructured.Unstructured, sender string, at time.Time,
) (map[string]string, error) {
	stamped, err := s.Stamp(kind, unstamped(old), unstamped(u), sender, at)
	annotations := map[string]string{}
	for _, a := range acts {
		sealed, binding, ours := s.openSeal(a.stamp, sender, stamped[a.stamp+record.SealSuffix])
		if ours && stamped[a.stamp] == sender && a.mayHaveSender() {
			key := a.stamp + record.SenderSuffix
			annotations[key], annotations[key+record.SealSuffix] = sender, s.seal(key, sender, sealed, binding)
		}
	}
	return annotations, err
}

func unstamped(u *unstructured.Unstructured) *unstructured.Unstructured {
	if u = u.DeepCopy(); u != nil {
		for _, a := range acts {
			unstructured.RemoveNestedField(u.Object, "metadata", "annotations", a.stamp)
		}
	}
	return u
}
