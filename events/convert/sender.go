package convert

import (
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/events/record"
)

// Vouch returns the annotations that name sender as the author of what the engine writes
// for them: u, over old. They stand beside the stamps, which name the engine, and outrank those.
func (cv *Converter) Vouch(kind record.Kind, old, u *unstructured.Unstructured, sender string, at time.Time) (map[string]string, error) {
	stamped, err := cv.Stamp(kind, unstamped(old), unstamped(u), sender, at)
	vouched := map[string]string{}
	for _, a := range acts {
		sealed, binding, ours := cv.openSeal(a.stamp, sender, stamped[a.stamp+record.SealSuffix])
		if ours && stamped[a.stamp] == sender && a.vouched() {
			key := a.stamp + record.SenderSuffix
			vouched[key], vouched[key+record.SealSuffix] = sender, cv.seal(key, sender, strconv.FormatInt(sealed.UnixNano(), 10), binding)
		}
	}
	return vouched, err
}

func unstamped(u *unstructured.Unstructured) *unstructured.Unstructured {
	if u = u.DeepCopy(); u != nil {
		for _, a := range acts {
			unstructured.RemoveNestedField(u.Object, "metadata", "annotations", a.stamp)
		}
	}
	return u
}
