package attest

import (
	"maps"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestStampFitsOnlyWhatItsAuthorWrote(t *testing.T) {
	type object = *unstructured.Unstructured
	stamper, now := New([]byte("key")), time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC)
	stamp := func(s *Stamper, old, u object, user string, at time.Time) {
		annotations, err := s.Stamp(record.KindOpsRequest, old, u, user, at)
		if err != nil {
			t.Fatal(err)
		}
		u.SetAnnotations(annotations)
	}
	submit := func(s *Stamper, at time.Time) object {
		u := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"type": "Stop", "clusterName": "orders"}}}
		u.SetNamespace("prod")
		u.SetName("stop")
		stamp(s, nil, u, "alice", at)
		u.SetUID("uid")
		u.SetGeneration(1)
		u.SetCreationTimestamp(metav1.NewTime(now))
		return u
	}
	set := func(u object, field string, value any) {
		u.Object["spec"].(map[string]any)[field] = value
		u.SetGeneration(2)
	}
	alice := map[string]string{record.StampSubmitted: "alice", record.StampEdited: "alice"}
	for name, c := range map[string]struct {
		after func(u object)
		want  map[string]string
	}{
		"as submitted":                {func(object) {}, alice},
		"bob removes the stamps":      {func(u object) { old := u.DeepCopy(); u.SetAnnotations(nil); stamp(stamper, old, u, "bob", now) }, alice},
		"cancelled with no webhook":   {func(u object) { set(u, "cancel", true) }, map[string]string{record.StampSubmitted: "alice"}},
		"edited with no webhook":      {func(u object) { set(u, "clusterName", "billing") }, nil},
		"copied to another name":      {func(u object) { u.SetName("other") }, nil},
		"copied to another namespace": {func(u object) { u.SetNamespace("other") }, nil},
		"created again a day later":   {func(u object) { u.SetCreationTimestamp(metav1.NewTime(now.Add(24 * time.Hour))) }, nil},
		"kept from a dry run":         {func(u object) { *u = *submit(stamper, time.Time{}) }, nil},
		"sealed by another site":      {func(u object) { *u = *submit(New([]byte("other")), now) }, nil},
		"given another user": {func(u object) {
			annotations := u.GetAnnotations()
			annotations[record.StampSubmitted], annotations[record.StampEdited] = "bob", "bob"
			u.SetAnnotations(annotations)
		}, nil},
		"bob cancels": {func(u object) { old := u.DeepCopy(); set(u, "cancel", true); stamp(stamper, old, u, "bob", now) },
			map[string]string{record.StampSubmitted: "alice", record.StampCancelled: "bob", record.StampEdited: "bob"}},
	} {
		u := submit(stamper, now)
		c.after(u)
		if got := stamper.Verified(record.KindOpsRequest, u); !maps.Equal(got, c.want) {
			t.Errorf("%s: verified %v, want %v", name, got, c.want)
		}
	}
}

func TestOnlyTheEngineNamesASender(t *testing.T) {
	type object = *unstructured.Unstructured
	stamper, now := New([]byte("key")), time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC)
	write := func(old object, user string, set map[string]string) (object, error) {
		u := &unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"name": "stop"}, "spec": map[string]any{"type": "Stop"}}}
		if old != nil {
			u = old.DeepCopy()
		}
		annotations := map[string]string{}
		maps.Copy(annotations, u.GetAnnotations())
		maps.Copy(annotations, set)
		u.SetAnnotations(annotations)
		annotations, err := stamper.Stamp(record.KindOpsRequest, old, u, user, now)
		u.SetAnnotations(annotations)
		u.SetUID("uid")
		u.SetGeneration(1)
		u.SetCreationTimestamp(metav1.NewTime(now))
		return u, err
	}
	asSender := func(u object, stamp string) map[string]string {
		key, from := stamp+record.SenderSuffix, u.GetAnnotations()
		return map[string]string{key: from[stamp], key + record.SealSuffix: from[stamp+record.SealSuffix]}
	}
	author := func(u object, stamp string) string { return stamper.Verified(record.KindOpsRequest, u)[stamp] }
	approve := map[string]string{apis.AnnotationApprove: "uid"}

	alices := must(write(nil, "alice", nil))
	if got := author(must(write(nil, "bob", asSender(alices, record.StampSubmitted))), record.StampSubmitted); got != "bob" {
		t.Errorf("bob's copy of alice's op counts as that of %q", got)
	}
	approved := must(write(alices, "carol", approve))
	revoked := must(write(approved, "carol", map[string]string{apis.AnnotationApprove: ""}))
	again := must(write(must(write(revoked, "bob", approve)), "bob", asSender(approved, record.StampApproved)))
	if got := author(again, record.StampApproved); got != "bob" {
		t.Errorf("after carol's revocation, the approval counts as that of %q", got)
	}

	sent := must(write(nil, "engine", must(stamper.StampSender(record.KindOpsRequest, nil, alices, "hub:alice", now))))
	if got := author(sent, record.StampSubmitted); got != "hub:alice" {
		t.Errorf("the op that hub:alice sent counts as that of %q", got)
	}
	for user, allowed := range map[string]bool{"alice": false, "bob": true} {
		if _, err := write(sent, user, approve); (err == nil) != allowed {
			t.Errorf("%s approves what hub:alice sent: %v", user, err)
		}
	}
}
