package diagnose

import (
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/store/view"
)

// nodeDown returns the wait on the Node of a pod, if that is down. Any other object has none.
func nodeDown(v *view.View, o *record.Object) []record.Wait {
	if o.Pod == nil || o.Pod.Node == "" {
		return nil
	}
	if node := v.Get(record.KindNode, o.Pod.Node); node != nil {
		if node.Node.NotReady == nil {
			return nil
		}
		return []record.Wait{nodeNotReady(node)}
	}
	// Without the Node, the word of its controller counts until a kubelet has said something later.
	e := lastWarning(v, o, o.Pod.ReadyChanged.Add(-watchLag))
	if o.Pod.Ready || e == nil || e.Event.Reason != "NodeNotReady" {
		return nil
	}
	node := record.Ref{Kind: record.KindNode, Name: o.Pod.Node}
	return withWarning(wait.NodeNotReady.OnName(node, e.Event.Last, nil), e)
}

func nodeNotReady(node *record.Object) record.Wait {
	notice := node.Node.NotReady
	facts := wait.Facts{"notice": quote(notice)}
	if node.Node.Lost {
		return wait.NodeLost.On(node, notice.Since, facts)
	}
	if strings.Contains(notice.Message, "container runtime is down") || strings.Contains(notice.Message, "PLEG") {
		facts["runtime"] = "true"
	}
	return wait.NodeNotReady.On(node, notice.Since, facts)
}

// maxNodeWaits leaves room for the pod's own wait.
const maxNodeWaits = 3

// closedNodes returns the waits on the Nodes that would take a pod but for their own state. volume may be nil.
//
// Many clusters always have a Node that is cordoned or tainted. So where the scheduler has
// also found Nodes too small or wrongly labelled, one is blamed only if the pod's volume is on it.
func closedNodes(v *view.View, pod *record.Object, met obstacles, volume *record.Volume, since time.Time) (waits []record.Wait) {
	place := ptr.Deref(volume, record.Volume{})
	pinned := len(place.Nodes) > 0
	closed, unsuitable := met["cordon"] || met["tainted"], met["short"] || met["labels"]
	if otherCause := unsuitable && !pinned; !closed || otherCause {
		return nil
	}
	for _, node := range v.All(record.KindNode) {
		n := node.Node
		otherZone := len(place.Zones) > 0 && n.Zone != "" && !slices.Contains(place.Zones, n.Zone)
		if otherNode := pinned && !slices.Contains(place.Nodes, node.Name); otherNode || otherZone || len(waits) == maxNodeWaits {
			continue
		}
		taint := untolerated(n, pod)
		// A taint that is not all that stands in the pod's way has likely set the Node aside for others.
		setAside := taint != "" && (len(met) > 1 || strings.HasPrefix(taint, controlPlaneTaint))
		switch {
		case setAside && !pinned:
		case n.NotReady != nil:
			waits = append(waits, nodeNotReady(node))
		case n.Cordoned && met["cordon"]:
			waits = append(waits, wait.NodeCordoned.On(node, since, nil))
		case len(n.Pressure) > 0 && met["tainted"]:
			waits = append(waits, wait.NodeUnderPressure.On(node, since, wait.Facts{"pressure": strings.Join(n.Pressure, ", ")}))
		case taint != "" && met["tainted"]:
			waits = append(waits, wait.NodeTainted.On(node, since, wait.Facts{"taint": taint}))
		}
	}
	return waits
}

// The prefixes of the taints that stand for a Node's state, and of those that keep the control plane to itself.
const stateTaint, controlPlaneTaint = "node.kubernetes.io/", "node-role.kubernetes.io/"

// untolerated returns a taint that someone has given a Node and for whose key a pod has no toleration, or "".
func untolerated(node *record.Node, pod *record.Object) string {
	tolerates := ptr.Deref(pod.Pod.Placement, record.Placement{}).Tolerates
	for _, taint := range node.Taints {
		key, _, _ := strings.Cut(taint, ":")
		tolerated := slices.Contains(tolerates, key) || slices.Contains(tolerates, "")
		if !tolerated && !strings.HasPrefix(key, stateTaint) {
			return taint
		}
	}
	return ""
}
