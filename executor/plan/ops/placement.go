package ops

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/workload"
)

// A rebuild can name a node for each member. That holds for the one pod that the rebuild brings about.

func (o *op) checkNodeName(node string) error {
	if node == "" {
		return nil
	}
	if problems := append(validation.IsDNS1123Subdomain(node), validation.IsValidLabelValue(node)...); len(problems) > 0 {
		return fmt.Errorf("targetNodeName is %q, which no node's hostname label can be", node)
	}
	if v := o.d.View; o.mode.traits().runsOps && v.Knows(record.KindNode) && v.Get(record.KindNode, node) == nil {
		return layout.AbsentError{Ref: record.Ref{Kind: record.KindNode, Name: node}}
	}
	return o.checkPermitted("targetNodeName", need{"patch", record.KindInstanceSet})
}

// checkNode refuses a node that is known to take no pod, or that a component's pod cannot be sent to.
func (o *op) checkNode(c *layout.Component, name string) error {
	switch node := o.d.View.Get(record.KindNode, name); {
	// KubeBlocks would do no more for the InstanceSet, not even make a deleted pod again, for as long as it had the annotation.
	case name != "" && c.Spec.EnableInstanceAPI:
		return fmt.Errorf("component %s has enableInstanceAPI, under which KubeBlocks cannot make a pod on a named node", c.Name)
	case node == nil:
	case node.Node.Cordoned:
		return fmt.Errorf("the node %s is cordoned", name)
	case node.Node.NotReady != nil:
		return fmt.Errorf("the node %s is not Ready", name)
	}
	return nil
}

// placements returns the pods that the op wants on named nodes.
func (o *op) placements() (all []workload.Placement) {
	for c, r := range each(o, o.spec.RebuildFrom, rebuiltComponent) {
		all = append(all, placementsIn(o, c, r)...)
	}
	return all
}

func placementsIn(o *op, c *layout.Component, r opsv1.RebuildInstance) (all []workload.Placement) {
	for _, instance := range r.Instances {
		pod := instance.Name
		if instance.TargetNodeName == "" {
			continue
		}
		if !r.InPlace {
			successors, _ := replacements(savedMembership(o, c), c.InstanceSets[0], r) // Validation has paired them.
			pod = successors[pod]
		}
		all = append(all, workload.Placement{Pod: pod, Node: instance.TargetNodeName})
	}
	return all
}

// nodesAskedOf returns what an InstanceSet has been asked and has yet to do.
func nodesAskedOf(set *record.Object) map[string]string {
	var asked map[string]string
	if set == nil || json.Unmarshal([]byte(set.Annotations[record.AnnotationNodeOnce]), &asked) != nil || asked == nil {
		return map[string]string{}
	}
	return asked
}

// askForNodes tells KubeBlocks where to make some pods next, and reports whether it knows. The workload planner asks us instead.
func (o *op) askForNodes(its *layout.InstanceSet, placements ...workload.Placement) bool {
	if !o.mode.traits().delegates || len(placements) == 0 {
		return true
	}
	set := o.d.View.Get(record.KindInstanceSet, its.Workload)
	if set == nil {
		o.wait(o.silence(o.l.Object, wait.NoWorkDone, time.Time{}, wait.Facts{"first": "InstanceSet/" + its.Workload}))
		return false
	}
	asked := nodesAskedOf(set)
	wanted := maps.Clone(asked)
	for _, p := range placements {
		// KubeBlocks would clear the entry at once.
		if pod := its.Pod(p.Pod); pod == nil || pod.Pod.Node != p.Node {
			wanted[p.Pod] = p.Node
		}
	}
	if maps.Equal(asked, wanted) {
		return true
	}
	// The annotation is written whole, so one write in a decision is all that can succeed.
	if !slices.ContainsFunc(o.d.Steps, func(s record.Step) bool { return s.Target == set.Ref }) {
		annotations := draft.Fields{record.AnnotationNodeOnce: string(draft.JSON(wanted))}
		metadata := draft.Fields{"resourceVersion": set.ResourceVersion, "annotations": annotations}
		o.try(draft.Patch(record.VerbPatch, set, draft.Fields{"metadata": metadata}, "name the node of a rebuilt member"))
	}
	return false
}

// nodesStillAsked says which of the op's requests for a node would outlast it.
func nodesStillAsked(o *op) (sentences []string) {
	for _, set := range o.d.View.All(record.KindInstanceSet) {
		for _, p := range o.placements() {
			if nodesAskedOf(set)[p.Pod] == p.Node {
				sentences = append(sentences, fmt.Sprintf("The next pod %s goes to node %s, unless the annotation %s is taken off %s.",
					p.Pod, p.Node, record.AnnotationNodeOnce, set.Ref))
			}
		}
	}
	return sentences
}
