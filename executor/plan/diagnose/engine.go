package diagnose

import (
	"slices"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

// BlameEngine puts one wait in the place of those for work that is not done, if an opslog in standalone mode runs the Cluster.
// Whoever reads such a Cluster from a file, or with no engine, must not be sent to KubeBlocks' manager. The layout may be nil.
func BlameEngine(l *layout.Layout, waits []record.Wait) []record.Wait {
	undone := func(w record.Wait) bool {
		return w.Reason == record.ReasonControllerSilent || w.Reason == record.ReasonPodMissing
	}
	i := slices.IndexFunc(waits, undone)
	if i < 0 || l == nil || !madeByEngine(l.View) {
		return waits
	}
	facts := wait.Facts{"due": waits[i].Object, wait.FactRoot: "Controller/" + view.Engine}
	w := wait.EngineSilent.OnName(l.Object.Ref, waits[i].Since, facts, waits[i].Evidence...)
	return append(slices.DeleteFunc(slices.Clone(waits), undone), w)
}

func madeByEngine(v *view.View) bool {
	ours := func(o *record.Object) bool { return o.Annotations[record.AnnotationApplied] != "" }
	made := slices.Concat(v.All(record.KindPod), v.All(record.KindService))
	// An engine that operates, or has yielded, has left the pods to KubeBlocks, whoever made them.
	onlyReads := v.Epoch.Mode == record.ModeObserve && v.Epoch.Yielded == ""
	return onlyReads && len(v.All(record.KindComponent)) == 0 && slices.ContainsFunc(made, ours)
}
