package ops

import (
	"errors"
	"testing"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

func TestAReadyPodThatCannotRunAnActionIsNotCalledNotReady(t *testing.T) {
	for want, c := range map[record.Reason]struct {
		pod    record.Pod
		action appsv1.Action
	}{
		record.ReasonNotReady:       {},
		record.ReasonAddressPending: {pod: record.Pod{Ready: true}},
		record.ReasonNoRole: {
			record.Pod{Ready: true, IP: "10.0.0.1"}, appsv1.Action{TargetPodSelector: appsv1.TargetRole, MatchingKey: "leader"},
		},
	} {
		its := &layout.InstanceSet{Pods: []*record.Object{{Ref: record.Ref{Kind: record.KindPod, Name: "db-0"}, Pod: &c.pod}}}
		w := noHost(&op{l: &layout.Layout{}}, its, &c.action, record.Action{Subject: "db-0"}, errors.New("no host"))
		if w.Reason != want || w.Object != "Pod/db-0" {
			t.Errorf("got %s on %s, want %s", w.Reason, w.Object, want)
		}
	}
}
