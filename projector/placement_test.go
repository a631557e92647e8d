package projector_test

import (
	"slices"
	"testing"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/test/rig"
)

func podWith(version int, summary record.Pod) record.Record {
	pod := rig.Pod("pod", version, "")
	pod.Pod = &summary
	return record.Record{Observation: pod}
}

func nodeWith(name string, summary record.Node) record.Record {
	return record.Record{Observation: &record.Object{Ref: record.Ref{Kind: record.KindNode, Name: name}, UID: name, Node: &summary}}
}

func waitingFor(reason record.Reason) record.Record {
	memory := record.Memory{Waits: []record.Wait{{Reason: reason}}}
	return record.Record{Decision: &record.Decision{Cluster: rig.Cluster, Plan: record.Plan{Memory: memory}}}
}

func TestNodesVolumesAndQuotasJoinAViewOnlyWhileTheyMayExplainSomething(t *testing.T) {
	type records = []record.Record
	namespace := rig.Cluster.Namespace
	down, unplaced := record.Node{NotReady: &record.Notice{}}, podWith(1, record.Pod{Unschedulable: &record.Notice{}})
	ready, unready := podWith(2, record.Pod{Node: "a", Ready: true}), podWith(2, record.Pod{Node: "a"})
	claim := record.Record{Observation: &record.Object{
		Ref: record.Ref{Kind: record.KindClaim, Namespace: namespace, Name: "data"}, UID: "data", Cluster: rig.Cluster.Name,
		Claim: &record.Claim{Volume: "pv"},
	}}
	volume := record.Record{Observation: &record.Object{
		Ref: record.Ref{Kind: record.KindVolume, Name: "pv"}, UID: "pv", Volume: &record.Volume{Nodes: []string{"b"}},
	}}
	quota := record.Record{Observation: &record.Object{Ref: record.Ref{Kind: record.KindQuota, Namespace: namespace, Name: "q"}, UID: "q"}}
	gone := record.Record{Observation: rig.GoneUnversioned(ready.Observation)}
	for name, c := range map[string]struct {
		before       records
		change       record.Record
		turn, joined bool
	}{
		"the Node of a pod that serves":        {records{ready}, nodeWith("a", record.Node{Cordoned: true}), true, false},
		"the Node of a pod that does not":      {records{unready}, nodeWith("a", record.Node{}), true, true},
		"a Node that is down under a pod":      {records{ready}, nodeWith("a", down), true, true},
		"another Node":                         {records{unready}, nodeWith("b", down), false, false},
		"the Node of a pod that is gone":       {records{ready, gone}, nodeWith("a", down), false, false},
		"a cordon while a pod fits no node":    {records{unplaced}, nodeWith("b", record.Node{Cordoned: true}), true, true},
		"the end of that cordon":               {records{unplaced, nodeWith("b", record.Node{Cordoned: true})}, nodeWith("b", record.Node{}), true, false},
		"a cordon after the pod was placed":    {records{unplaced, ready}, nodeWith("b", record.Node{Cordoned: true}), false, false},
		"the volume of a pod with no node":     {records{unplaced, claim}, volume, true, true},
		"the Node that it is on":               {records{unplaced, claim, volume}, nodeWith("b", record.Node{}), true, true},
		"the volume of a pod that serves":      {records{ready, claim}, volume, true, false},
		"a volume of nobody's":                 {records{unplaced}, volume, false, false},
		"a quota while a pod is missing":       {records{waitingFor(record.ReasonPodMissing)}, quota, true, true},
		"a quota once the pod has been made":   {records{waitingFor(record.ReasonRefused), waitingFor(record.ReasonNotReady)}, quota, false, false},
		"a quota beside a Cluster that serves": {records{ready, waitingFor(record.ReasonQueued)}, quota, false, false},
	} {
		var log chain
		for _, r := range append(c.before, c.change) {
			log.add(r)
		}
		views, changed := folded(log[:len(c.before)]), c.change.Observation
		turn := slices.Contains(must(projector.Apply(views, log[len(c.before):])), rig.Cluster)
		if joined := must(views.View(rig.Cluster)).Get(changed.Kind, changed.Name) != nil; turn != c.turn || joined != c.joined {
			t.Errorf("%s: gives a turn %t, is in the view %t", name, turn, joined)
		}
	}
}
