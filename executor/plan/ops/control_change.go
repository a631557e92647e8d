package ops

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/control"
)

const kubeBlocksRolls = "in operate mode KubeBlocks does this work, so opslog cannot"

var (
	errCannotPace         = errors.New(kubeBlocksRolls + " keep to the window or soak")
	errCannotStopAtLeader = errors.New(kubeBlocksRolls + " stop before the leader: set " +
		apis.AnnotationRequireApproval + " to " + apis.ApprovalBeforeStart)
)

// A ControlChange is a write to the annotations of an op or a Cluster.
type ControlChange struct {
	// Op is nil for a Cluster. Only its spec and its phase are read.
	Op            *opsv1.OpsRequest
	Before, After map[string]string
}

// ReadRequest decodes the op of a ControlChange. One that cannot be read is of no known type, and so counts as disruptive.
func ReadRequest(manifest map[string]any) *opsv1.OpsRequest {
	op := &opsv1.OpsRequest{}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(manifest, op) != nil {
		return &opsv1.OpsRequest{}
	}
	return op
}

func (c ControlChange) kind() record.Kind {
	if c.Op == nil {
		return record.KindCluster
	}
	return record.KindOpsRequest
}

// written returns only what this write sets, so that an old mistake blocks no other write.
func (c ControlChange) written() map[string]string {
	written := maps.Clone(c.After)
	maps.DeleteFunc(written, func(key, value string) bool { return c.Before[key] == value })
	return written
}

// SetsControl reports whether the write gives a control a new value. Any control may be removed at any time.
func (c ControlChange) SetsControl() bool {
	written := c.written()
	return slices.ContainsFunc(record.Controls(c.kind()), func(one record.Control) bool { return one.Value(written) != "" })
}

// Check refuses a control that is misspelt, or that the engine would not keep.
// The CLI, the webhook and a site that takes a hub's command all ask it before a control is set.
func (c ControlChange) Check(engine record.Enforcer) error {
	if err := cmp.Or(control.Check(c.kind(), c.written()), c.checkSchedule()); err != nil || !c.SetsControl() {
		return err
	}
	may, aboutRolls := traitsWith(engine), c.Op == nil || cmp.Or(opTypes[c.Op.Spec.Type], &opType{}).rolls
	switch {
	case !may.runsOps:
		return errors.New("opslog only observes here, and KubeBlocks' own ops controller ignores pauses, approvals, windows and soaks, " +
			"as it does aborts and schedules; they need --mode operate or standalone, with that controller off")
	case may.steersPods, c.Op != nil && opTypes[c.Op.Spec.Type].steered(&c.Op.Spec, may):
		return nil
	// The op's Cluster is not known here. If that keeps its roll from being held, the op's status says so.
	case may.holdsRolls && aboutRolls:
		return nil
	}
	err := c.checkBesideKubeBlocks(may)
	if err != nil && aboutRolls {
		return fmt.Errorf("%w (%s)", err, mayNotDeletePods)
	}
	return err
}

func (c ControlChange) checkBesideKubeBlocks(may traits) error {
	written := c.written()
	policy := control.Read(written)
	paced, leaderOnly := policy.Window != nil || policy.Soak > 0, policy.Approval == apis.ApprovalBeforeLeader
	if c.Op != nil {
		spec, phase := &c.Op.Spec, c.Op.Status.Phase
		t := opTypes[spec.Type]
		running := phase == opsv1.OpsRunning || phase == opsv1.OpsCancelling
		if blocks := record.Paused(written) || policy.Approval != ""; running && blocks {
			return errors.New("the control cannot be honoured: in operate mode KubeBlocks does the work of a running op, " +
				"so it cannot be paused or held for approval")
		}
		if !t.disrupts(spec, nil) {
			return nil
		}
		paced = paced && !control.Overridden(&record.Object{Annotations: c.After}) && !t.pacedAtStart(may)
		leaderOnly = leaderOnly && (t == nil || !t.leaderFirst) && !may.holdsRolls
	}
	switch {
	case leaderOnly:
		return errCannotStopAtLeader
	case paced:
		return fmt.Errorf("%w; %s: %s holds an op until someone lets it start",
			errCannotPace, apis.AnnotationRequireApproval, apis.ApprovalBeforeStart)
	}
	return nil
}
