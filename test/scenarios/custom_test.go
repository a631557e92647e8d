package scenarios

import (
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
)

func isCustom(state record.OpState) bool {
	return slices.ContainsFunc(state.Status.Conditions, func(c metav1.Condition) bool { return c.Type == "CustomOperation" })
}

// checkTasks holds a Custom op's progress against the pods that have truly succeeded. An action that has failed counts as done.
func (r *rules) checkTasks(state record.OpState) {
	ended, succeeded := 0, r.world.Journal().Of(record.KindPod, model.Worked).Names()
	for _, c := range state.Status.Components {
		for _, detail := range c.ProgressDetails {
			if detail.Status == opsv1.ProgressSucceed || detail.Status == opsv1.ProgressFailed {
				ended++
			} else if state.Status.Phase == opsv1.OpsSucceed {
				r.report(4, "%s succeeded, and action %s is %s", state.Name, detail.ActionName, detail.Status)
			}
			for _, task := range detail.ActionTasks {
				_, name, _ := strings.Cut(task.ObjectKey, "/")
				worked := slices.ContainsFunc(succeeded, func(pod string) bool { return strings.HasPrefix(pod, name) })
				if claimed := task.Status == opsv1.ProgressSucceed || detail.Status == opsv1.ProgressSucceed; claimed && !worked {
					r.report(2, "%s says that %s has succeeded, and no pod of it has", state.Name, task.ObjectKey)
				}
			}
		}
	}
	if progress := state.Status.Progress; progress != "-/-" && !strings.HasPrefix(progress, fmt.Sprint(ended, "/")) {
		r.report(4, "%s is at %s, with %d actions ended", state.Name, progress, ended)
	}
}

func (r *rules) checkTasksStartOnce() {
	for _, ref := range r.world.Journal().StartedTwice() {
		r.report(7, "%s was started twice", ref)
	}
}

// tasks prints the Jobs and the pods of Custom ops that exist.
func (s *scenario) tasks(string) (lines []string) {
	for _, job := range s.world.List(record.KindJob) {
		lines = append(lines, job.String()+" "+job.Task.Phase)
	}
	for _, pod := range s.world.WorkerPods() {
		lines = append(lines, pod.String()+" "+string(pod.Pod.Phase))
	}
	if len(lines) == 0 {
		return []string{"no tasks"}
	}
	return lines
}

// task prints how the Jobs or pods whose names have a part were written.
func (s *scenario) task(part string) (lines []string) {
	for _, o := range slices.Concat(s.world.List(record.KindJob), s.world.WorkerPods()) {
		var spec corev1.PodSpec
		switch written := s.world.Written(o.Ref).(type) {
		case *batchv1.Job:
			spec = written.Spec.Template.Spec
		case *corev1.Pod:
			spec = written.Spec
		}
		if !strings.Contains(o.Name, part) || strings.Contains(o.Name, "-try") {
			continue
		}
		c := spec.Containers[0]
		lines = append(lines, fmt.Sprintf("%s/%s as %q: %s %q", o.Namespace, o.Ref, spec.ServiceAccountName, c.Image,
			slices.Concat(c.Command, c.Args)))
		for _, variable := range c.Env {
			if variable.ValueFrom != nil {
				variable.Value = string(s.json(variable.ValueFrom))
			}
			lines = append(lines, "  "+variable.Name+"="+variable.Value)
		}
		for _, mount := range c.VolumeMounts {
			lines = append(lines, "  mounts "+mount.Name+" at "+mount.MountPath)
		}
	}
	return lines
}
