package convert

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/events/record"
)

func TestAPodThatIsReadyAgainKeepsItsLastExitAndItsResizeError(t *testing.T) {
	ended := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	want := record.Run{Started: ended.Add(-4 * time.Second), Ended: ended, Reason: "OOMKilled", ExitCode: 137}
	killed := &corev1.ContainerStateTerminated{
		StartedAt: metav1.NewTime(want.Started), FinishedAt: metav1.NewTime(ended), Reason: want.Reason, ExitCode: want.ExitCode,
	}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	pod := must(New(nil).Object(&corev1.Pod{
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "db"}, {Name: "sidecar"}}},
		Status: corev1.PodStatus{
			Conditions: []corev1.PodCondition{{Type: corev1.PodResizeInProgress, Status: corev1.ConditionTrue, Reason: corev1.PodReasonError}},
			ContainerStatuses: []corev1.ContainerStatus{
				{Name: "db", Ready: true, RestartCount: 1, State: running, LastTerminationState: corev1.ContainerState{Terminated: killed}},
				{Name: "sidecar", State: running},
			},
		},
	})).Pod
	if db := pod.Containers[0]; db.LastRun == nil || *db.LastRun != want || db.Crash != nil || db.Unready {
		t.Errorf("the database is %+v, and its last run %+v", db, db.LastRun)
	}
	if sidecar := pod.Containers[1]; sidecar.LastRun != nil || !sidecar.Unready {
		t.Errorf("the sidecar is %+v", sidecar)
	}
	if pod.Resize.Reason != corev1.PodReasonError {
		t.Errorf("the resize is %+v", pod.Resize)
	}
}
