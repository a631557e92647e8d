package diagnose

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

// loading returns the wait of a new member that has yet to get its data. There is none until its loader has had something to say.
func loading(v *view.View, pod *record.Object) []record.Wait {
	if pod.Annotations[apis.AnnotationData] != apis.DataNeeded || pod.Pod.Phase != corev1.PodPending {
		return nil
	}
	report := layout.Report(v, pod, apis.ActionDataLoad)
	switch {
	case report != nil && report.Event.Output == apis.DataLoaded:
	case pod.Annotations[apis.AnnotationLoadFrom] == "":
		return []record.Wait{wait.NoDataSource.On(pod, time.Time{}, nil)}
	case report != nil && report.Event.Failed:
		return []record.Wait{wait.DataLoadFails.OnName(pod.Ref, time.Time{}, wait.Facts{"error": report.Event.Message}, report.Seq)}
	case report != nil:
		// It reports only what is new, so a load needs a person once it has stood still, however long it has run.
		return []record.Wait{wait.DataLoading.OnName(pod.Ref, report.Seen, wait.Facts{"progress": report.Event.Message}, report.Seq)}
	}
	return nil
}
