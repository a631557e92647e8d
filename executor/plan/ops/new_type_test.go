package ops_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
	"github.com/opslog/opslog/test/scenarios/standard"
)

func TestANewTypeNeedsOneFileAndOneLine(t *testing.T) {
	w := model.New(model.Options{})
	e, cluster := model.NewEngine(w), model.Ref(record.KindCluster, "c")
	then := func(errs ...error) {
		t.Helper()
		if err := errors.Join(append(errs, e.Run(time.Minute))...); err != nil {
			t.Fatal(err)
		}
	}
	put := func(manifest standard.Fields, err error) error { return errors.Join(err, w.Put("kubectl", manifest)) }
	want := func(name, wanted string) {
		t.Helper()
		status := record.As[opsv1.OpsRequest](w.Get(model.Ref(record.KindOpsRequest, name))).Status
		got := fmt.Sprint(status.Phase, " ", status.Progress)
		if wait := meta.FindStatusCondition(status.Conditions, opsv1.ConditionWaiting); wait != nil {
			got += " " + wait.Reason
		}
		if got != wanted {
			t.Errorf("%s is %q, want %q", name, got, wanted)
		}
	}
	then(w.Apply("kubectl", standard.Definitions), put(standard.Cluster("c", standard.Changes{})))

	// A type that does not say that it is harmless keeps to a window.
	closed := w.Now().UTC().Add(48*time.Hour).Format("Mon") + " 00:00-01:00 UTC"
	then(w.Patch("kubectl", cluster, fmt.Appendf(nil, `{"metadata": {"annotations": {"opslog.io/window": %q}}}`, closed)),
		put(standard.Op("early", "c", "", "type: Stamp")))
	want("early", "Pending -/- OutsideWindow")
	then(w.Delete("kubectl", model.Ref(record.KindOpsRequest, "early")))
	then(w.Patch("kubectl", cluster, []byte(`{"metadata": {"annotations": {"opslog.io/window": null}}}`)))

	w.SetFault(model.Fault{Kind: model.ImagePull, Name: "c-db-1"})
	then(put(standard.Op("a", "c", "", "type: Stamp")), put(standard.Op("b", "c", "", "{type: Stamp, preConditionDeadlineSeconds: 60}")))
	want("a", "Running 1/3 ImagePull")
	want("b", "Pending -/- Queued")

	e.LoseLog(time.Second)
	then(w.Patch("argocd", cluster, []byte(`[{"op": "remove", "path": "/spec/componentSpecs/0/env"}]`)))
	want("a", "Running 0/3 SpecReverted")

	w.ClearFaults("", "")
	then(w.Delete("kubectl", model.Ref(record.KindOpsRequest, "a")))
	want("b", "Succeed 3/3")
	for _, pod := range w.List(record.KindPod) {
		if env := w.Written(pod.Ref).(*corev1.Pod).Spec.Containers[0].Env; !slices.Contains(env, corev1.EnvVar{Name: "BATCH", Value: "b"}) {
			t.Errorf("%s has the environment %v", pod.Name, env)
		}
	}
}
