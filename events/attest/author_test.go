package attest

import (
	"encoding/base64"
	"maps"
	"reflect"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/events/record"
)

func TestOnlyTheWebhookSaysWhoseRightsAnOpsRolloutHas(t *testing.T) {
	s, now := New([]byte("key")), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	extra := map[string]authenticationv1.ExtraValue{"assertion": {"a-credential"}}
	alice := authenticationv1.UserInfo{Username: "alice", Groups: []string{"dbas"}, Extra: extra}
	admin := authenticationv1.UserInfo{Username: "admin", Groups: []string{"system:masters"}}
	// write returns the OpsRollout as it is stored once a user has written it with these annotations.
	write := func(old *unstructured.Unstructured, user authenticationv1.UserInfo, given map[string]string) *unstructured.Unstructured {
		u := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"batch": int64(1)}}}
		u.SetName("patch")
		u.SetAnnotations(given)
		annotations, err := s.Stamp(record.KindOpsRollout, old, u, user.Username, now)
		if err != nil {
			t.Fatal(err)
		}
		s.StampAuthor(annotations, old, user)
		u.SetAnnotations(annotations)
		u.SetCreationTimestamp(metav1.NewTime(now))
		return u
	}
	unseen := func(u *unstructured.Unstructured, changes map[string]string) *unstructured.Unstructured {
		annotations := u.GetAnnotations()
		maps.Copy(annotations, changes)
		u = u.DeepCopy()
		u.SetAnnotations(annotations)
		return u
	}
	hers := write(nil, alice, nil)
	ofAdmin := map[string]string{record.AnnotationAuthor: write(nil, admin, nil).GetAnnotations()[record.AnnotationAuthor]}
	otherSpec := hers.DeepCopy()
	otherSpec.Object["spec"] = map[string]any{"batch": int64(2)}

	for name, c := range map[string]struct {
		rollout *unstructured.Unstructured
		isHers  bool
	}{
		"as she made it":                        {hers, true},
		"made with another's groups":            {write(nil, alice, ofAdmin), true},
		"replaced by an administrator":          {write(hers, admin, ofAdmin), true},
		"with an unsealed sender":               {unseen(hers, map[string]string{record.StampSubmitted + record.SenderSuffix: "hub:x"}), true},
		"given another's groups while it's off": {unseen(hers, ofAdmin), false},
		"with a text that is too short":         {unseen(hers, map[string]string{record.AnnotationAuthor: "AA"}), false},
		"copied to another spec":                {otherSpec, false},
	} {
		user, sender, err := s.Author(c.rollout)
		if sender || (err == nil) != c.isHers || c.isHers && !reflect.DeepEqual(user, alice) {
			t.Errorf("%s: got %+v, a sender: %t, %v", name, user, sender, err)
		}
	}
	raw, _ := base64.RawURLEncoding.DecodeString(hers.GetAnnotations()[record.AnnotationAuthor])
	if strings.Contains(string(raw), "a-credential") {
		t.Error("her extras can be read")
	}
}

func TestACopyOfAHubsOpsRolloutLacksItsSendersRights(t *testing.T) {
	s, now := New([]byte("key")), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	sent := &unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"name": "patch"}, "spec": map[string]any{}}}
	sent.SetAnnotations(must(s.StampSender(record.KindOpsRollout, nil, sent, "hub:alice", now)))
	sent.SetUID("sent")
	sent.SetCreationTimestamp(metav1.NewTime(now))
	annotations := sent.GetAnnotations()
	maps.Copy(annotations, s.BindSender(sent))
	sent.SetAnnotations(annotations)
	if user, sender, err := s.Author(sent); user.Username != "hub:alice" || !sender || err != nil {
		t.Errorf("the original is that of %q, a sender: %t, %v", user.Username, sender, err)
	}
	for _, webhook := range []bool{true, false} {
		copied := sent.DeepCopy()
		if copied.SetUID("copy"); webhook {
			copied.SetAnnotations(must(s.Stamp(record.KindOpsRollout, nil, copied, "mallory", now)))
		}
		if user, _, err := s.Author(copied); err == nil {
			t.Errorf("with a webhook: %t; the copy runs as %q", webhook, user.Username)
		}
	}
}
