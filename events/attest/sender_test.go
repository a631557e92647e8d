package attest

import (
	"maps"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/events/record"
)

// If it counted as the engine's, its author could approve it, and an OpsRollout would run with the engine's rights.
func TestWhatWasMadeForSomeoneNeverCountsAsTheEngines(t *testing.T) {
	const sender = record.StampSubmitted + record.SenderSuffix
	stamper, now := New([]byte("key")), time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC)
	for _, kind := range []record.Kind{record.KindOpsRequest, record.KindOpsRollout} {
		made := &unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"name": "stop"}, "spec": map[string]any{}}}
		// It may be a copy of one that was made for another.
		made.SetAnnotations(must(stamper.StampSender(kind, nil, made, "bob", now)))
		made.SetAnnotations(must(stamper.StampSender(kind, nil, made, "alice", now)))
		made.SetAnnotations(must(stamper.Stamp(kind, nil, made, "engine", now)))
		made.SetUID("uid")
		made.SetCreationTimestamp(metav1.NewTime(now))
		for _, key := range []string{sender, sender + record.SealSuffix} {
			stripped, annotations := made.DeepCopy(), maps.Clone(made.GetAnnotations())
			delete(annotations, key)
			stripped.SetAnnotations(annotations)
			if got := stamper.Verified(kind, stripped)[record.StampSubmitted]; got != "" {
				t.Errorf("%s: once %s is removed while the webhook is down, it counts as that of %q", kind, key, got)
			}
			stripped.SetAnnotations(must(stamper.Stamp(kind, made, stripped, "alice", now)))
			if got := stamper.Verified(kind, stripped)[record.StampSubmitted]; got != "alice" {
				t.Errorf("%s: once %s is removed, it counts as that of %q", kind, key, got)
			}
		}
	}
}
