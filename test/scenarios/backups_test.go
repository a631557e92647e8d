package scenarios

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cockroachdb/datadriven"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/test/model"
)

const backupManifests = `
apiVersion: dataprotection.kubeblocks.io/v1alpha1
kind: ActionSet
metadata: {name: copy}
spec: {restore: {%s}}
---
apiVersion: dataprotection.kubeblocks.io/v1alpha1
kind: Backup
metadata:
  name: monday
  labels: {dataprotection.kubeblocks.io/backup-type: Full}
spec: {backupMethod: copy}`

const backupStatus = `{"status": {"phase": "Completed", "backupMethod": {"actionSetName": "copy", "targetVolumes": {"volumes": ["data"]}}}}`

// furnish adds what "given" asks for: the Backup monday, which is restored in some stages, and Nodes. It also takes permissions away.
func (s *scenario) furnish(d *datadriven.TestData) {
	for _, a := range d.CmdArgs {
		switch a.Key {
		case "backup":
			s.engine.Epoch.Kinds = append(s.engine.Epoch.Kinds, record.KindVolume)
			var stages []string
			for _, stage := range a.Vals {
				stages = append(stages, stage+": "+map[string]string{"prepareData": "{image: copy}", "postReady": "[{exec: {}}]"}[stage])
			}
			s.must(s.world.Apply(user, fmt.Appendf(nil, backupManifests, strings.Join(stages, ", "))))
			backup := model.Ref(record.KindBackup, "monday")
			s.must(s.world.Write(user, record.Step{Verb: record.VerbStatus, Target: backup, Body: []byte(backupStatus)}))
		case "nodes":
			s.engine.Epoch.Kinds = append(s.engine.Epoch.Kinds, record.KindNode)
			for _, name := range a.Vals {
				node := &record.Node{Cordoned: name == "cordoned"}
				if name == "lost" {
					node.Lost, node.NotReady = true, &record.Notice{Reason: "NodeStatusUnknown", Since: s.world.Now()}
				}
				s.world.Set(record.Object{Ref: record.Ref{Kind: record.KindNode, Name: name}, Node: node})
			}
		case "forbid":
			s.engine.Epoch.Forbidden = []record.Permission{{Verb: a.Vals[0], Kind: record.Kind(a.Vals[1])}}
		}
	}
}

// data says of each claim whether it is the first of its name, and which Backup's volume it has. Then come the volumes that no claim has.
func (s *scenario) data(string) (lines []string) {
	made, spare := s.world.Journal().Of(record.KindClaim, model.Created).Names(), s.world.List(record.KindVolume)
	for _, claim := range s.world.List(record.KindClaim) {
		line := claim.Name
		if n := len(slices.DeleteFunc(slices.Clone(made), func(name string) bool { return name != claim.Name })); n > 1 {
			line += fmt.Sprint("#", n)
		}
		if volume := claim.Claim.Volume; volume != "" {
			line += " on " + volume
			spare = slices.DeleteFunc(spare, func(o *record.Object) bool { return o.Name == volume })
		}
		if claim.Terminating() {
			line += " (deleted)"
		}
		lines = append(lines, line)
	}
	for _, volume := range spare {
		lines = append(lines, "no claim on "+volume.Name)
	}
	return []string{strings.Join(lines, ", ")}
}

func (s *scenario) nodes(string) (lines []string) {
	for _, pod := range s.world.List(record.KindPod) {
		lines = append(lines, pod.Name+" on "+pod.Pod.Node)
	}
	for _, set := range s.world.List(record.KindInstanceSet) {
		if asked := set.Annotations[record.AnnotationNodeOnce]; asked != "" {
			lines = append(lines, "still asked: "+asked)
		}
	}
	return []string{strings.Join(lines, ", ")}
}

// dataAfter is what a run under crash-everywhere did to the data, for an op that rebuilds or restores members.
func (s *scenario) dataAfter(journal model.Journal) string {
	restores := journal.Of(record.KindRestore, model.Created)
	request := record.As[opsv1.OpsRequest](s.world.Get(model.Ref(record.KindOpsRequest, "op")))
	if rebuilds := request != nil && len(request.Spec.RebuildFrom) > 0; !rebuilds && len(restores) == 0 {
		return ""
	}
	return fmt.Sprintf("%d Restores; %s\n%s\n", len(restores), s.data("")[0], s.nodes("")[0])
}

// requestOf returns the request of the op for which the engine made an entry's write, or nil.
func (r *rules) requestOf(e model.Entry) *opsv1.OpsRequest {
	if e.Step == nil || e.Step.Op == "" {
		return nil
	}
	if entries := slices.DeleteFunc(r.world.Journal().Of(record.KindOpsRequest, model.Created), func(op model.Entry) bool {
		return op.UID != e.Step.Op
	}); len(entries) > 0 {
		return record.As[opsv1.OpsRequest](entries[0].Object)
	}
	return nil
}

// handlesData reports whether a request, which may be nil, rebuilds members or restores them.
func handlesData(request *opsv1.OpsRequest) bool {
	restores := func(s opsv1.HorizontalScaling) bool { return s.ScaleOut != nil && s.ScaleOut.FromBackup != nil }
	return request != nil && (len(request.Spec.RebuildFrom) > 0 || slices.ContainsFunc(request.Spec.HorizontalScaling, restores))
}

// rebuildsInPlace reports whether an entry's write is for a request that names the member.
func (r *rules) rebuildsInPlace(e model.Entry, member string) bool {
	request := r.requestOf(e)
	return request != nil && slices.ContainsFunc(request.Spec.RebuildFrom, func(from opsv1.RebuildInstance) bool {
		return from.InPlace && slices.ContainsFunc(from.Instances, func(i opsv1.RebuildTarget) bool { return i.Name == member })
	})
}

// checkRebuiltClaim is called as a claim is deleted. Another member must serve, or a whole backup be waiting for the claim's name.
func (r *rules) checkRebuiltClaim(claim *record.Object) {
	for _, pod := range r.world.List(record.KindPod) {
		sameDatabase := pod.Labels[apis.LabelComponent] == claim.Labels[apis.LabelComponent]
		if sameDatabase && pod.Name != layout.PodOfClaim(claim) && r.world.Serving(pod.Ref) {
			return
		}
	}
	whole := !slices.ContainsFunc(r.world.List(record.KindRestore), func(o *record.Object) bool { return !o.Task.Done() })
	if !whole || !slices.ContainsFunc(r.world.List(record.KindVolume), func(o *record.Object) bool { return o.Volume.Available }) {
		r.report(5, "claim %s was deleted, with no other copy of its data", claim.Name)
	}
}

// checkDeletions holds the steps of a decision against the model, as it is just before they are taken.
func (r *rules) checkDeletions(steps []record.Step) {
	for _, step := range steps {
		claim := r.world.Get(step.Target)
		deletes := step.Verb == record.VerbDelete && claim != nil && claim.Claim != nil
		if deletes && r.rebuildsInPlace(model.Entry{Step: &step}, layout.PodOfClaim(claim)) {
			r.checkRebuiltClaim(claim)
		}
	}
}
