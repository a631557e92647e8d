// Package view holds everything that a planner may know of one Cluster.
//
// A view is a function of the records that its basis names, and of nothing
// else: the executor and a replay build it with the same call.
// It is not a supported API.
package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

// Engine is the field manager of all that the engine writes.
const Engine = "opslog"

// View is one Cluster with its ops, pods, claims and definitions. It shares
// its objects with other views, so none may be changed.
type View struct {
	Key   record.Key
	Basis record.Basis
	Epoch record.Epoch
	// EpochBegan is the time of the epoch's record. A log's times never go back.
	EpochBegan time.Time
	// Ops holds the ops that are unfinished or have something left to tidy, by UID.
	Ops []Op
	// Memory and Results come from the previous decision.
	Memory  record.Memory
	Results []Result
	// Former holds the definitions that the Cluster last ran with, unless they are the view's own.
	Former []*record.Object
	// Referenced holds what the Cluster's serviceRefs select of other Clusters. All and Get leave it out.
	Referenced []*record.Object
	// Workers holds the pods of tasks and of ops' actions, by name. They are no members, so All and Get leave them out.
	Workers []*record.Object
	// Targets and Others are in the view of an OpsRollout. Its Clusters and ops are of any namespace.
	Targets []record.FixedTarget
	Others  []Other

	live map[record.Kind][]*record.Object
	gone map[record.Ref]*record.Object
	// events is keyed by the UID of what they are about.
	events map[string][]*record.Object
}

// Op is an OpsRequest, which may be gone, and what was last decided about it.
type Op struct {
	Object *record.Object
	// State is nil until a planner has seen the op. Decision is the record that holds it.
	State    *record.OpState
	Decision uint64
}

// Result is a step of the previous decision and what came of it.
type Result struct {
	Step record.Step
	// Outcome is nil while none is recorded.
	Outcome *record.Outcome
	Seq     uint64
	Time    time.Time
}

// Build makes the view that basis describes, from the records that get returns.
func Build(key record.Key, basis record.Basis, get func(seq uint64) (*record.Record, error)) (*View, error) {
	v := &View{Key: key, Basis: basis, live: map[record.Kind][]*record.Object{}, gone: map[record.Ref]*record.Object{}}
	parts := []struct {
		what string
		seqs []uint64
		take func(*record.Record) bool
	}{
		{"an epoch", []uint64{basis.Epoch}, v.takeEpoch},
		{"an object", basis.Objects, v.takeObject},
		{"an object", basis.Former, v.takeFormer},
		{"an object", basis.Referenced, v.takeReferenced},
		{"a decision", basis.States, v.takeStates},
		{"a decision", []uint64{basis.Previous}, v.takePrevious},
		{"a decision", []uint64{basis.Targets}, v.takeTargets},
		{"a decision", basis.Others, v.takeOther},
		{"an outcome of the previous decision", basis.Outcomes, v.takeOutcome},
	}
	for _, part := range parts {
		for _, seq := range part.seqs {
			if seq == 0 {
				continue
			}
			r, err := get(seq)
			if err != nil {
				return nil, err
			}
			if !part.take(r) {
				return nil, fmt.Errorf("view of %s: record %d is not %s", key, seq, part.what)
			}
		}
	}
	for _, objects := range v.live {
		slices.SortFunc(objects, byName)
	}
	v.indexEvents()
	slices.SortFunc(v.Workers, byName)
	slices.SortFunc(v.Ops, func(a, b Op) int { return cmp.Compare(a.Object.UID, b.Object.UID) })
	return v, nil
}

func (v *View) indexEvents() {
	v.events = map[string][]*record.Object{}
	for _, e := range v.live[record.KindEvent] {
		v.events[e.Event.AboutUID] = append(v.events[e.Event.AboutUID], e)
	}
	for _, events := range v.events {
		slices.SortStableFunc(events, func(a, b *record.Object) int { return a.Event.Last.Compare(b.Event.Last) })
	}
}

func byName(a, b *record.Object) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Seq, b.Seq))
}

func (v *View) takeEpoch(r *record.Record) bool {
	if r.Epoch != nil {
		v.Epoch, v.EpochBegan = *r.Epoch, r.Time
	}
	return r.Epoch != nil
}

func (v *View) takeObject(r *record.Record) bool {
	switch o := r.Object(); {
	case o == nil:
		return false
	case o.Kind == record.KindOpsRequest:
		v.Ops = append(v.Ops, Op{Object: o})
	case o.Gone:
		v.gone[o.Ref] = o
	case o.Pod != nil && len(o.WorksFor) > 0:
		v.Workers = append(v.Workers, o)
	default:
		v.live[o.Kind] = append(v.live[o.Kind], o)
	}
	return true
}

func (v *View) takeStates(r *record.Record) bool {
	if r.Decision == nil {
		return false
	}
	for i, state := range r.Decision.Ops {
		for j, op := range v.Ops {
			if op.Object.UID == state.UID && op.Decision < r.Seq {
				v.Ops[j].State, v.Ops[j].Decision = &r.Decision.Ops[i], r.Seq
			}
		}
	}
	return true
}

func (v *View) takePrevious(r *record.Record) bool {
	if r.Decision == nil {
		return false
	}
	v.Memory = r.Decision.Memory
	for _, step := range r.Decision.Steps {
		v.Results = append(v.Results, Result{Step: step})
	}
	return true
}

func (v *View) takeOutcome(r *record.Record) bool {
	o := r.Outcome
	if o == nil || o.Decision != v.Basis.Previous || o.Step < 0 || o.Step >= len(v.Results) {
		return false
	}
	result := &v.Results[o.Step]
	result.Outcome, result.Seq, result.Time = o, r.Seq, r.Time
	return true
}

// Cluster returns the Cluster, or nil if the view has none.
func (v *View) Cluster() *record.Object { return v.Get(record.KindCluster, v.Key.Name) }

// All returns the objects of a kind that exist, by name. Ops are in Ops.
func (v *View) All(kind record.Kind) []*record.Object { return v.live[kind] }

// Get returns the object of that name, or nil if none exists.
func (v *View) Get(kind record.Kind, name string) *record.Object {
	objects := v.live[kind]
	i, found := slices.BinarySearchFunc(objects, name, func(o *record.Object, name string) int { return cmp.Compare(o.Name, name) })
	if !found {
		return nil
	}
	return objects[i]
}

// Deletion returns the deletion of the Cluster's object of that name, if it
// was seen and nothing has taken the name since.
func (v *View) Deletion(kind record.Kind, name string) *record.Object {
	return v.gone[record.Ref{Kind: kind, Namespace: v.Key.Namespace, Name: name}]
}

// Knows reports whether the absence of an object of this kind means anything.
func (v *View) Knows(kind record.Kind) bool { return slices.Contains(v.Epoch.Kinds, kind) }

// Events returns the latest Warning of each topic about o, and its latest report of a role, oldest first.
func (v *View) Events(o *record.Object) []*record.Object {
	return slices.DeleteFunc(slices.Clone(v.events[o.UID]), func(e *record.Object) bool { return e.Event.Normal })
}

// NormalEvents returns the Normal Events that say why a claim is pending, or hold a sidecar's reports, one of each reason, oldest first.
func (v *View) NormalEvents(o *record.Object) []*record.Object {
	return slices.DeleteFunc(slices.Clone(v.events[o.UID]), func(e *record.Object) bool { return !e.Event.Normal })
}

// Open reports whether a step of the previous decision has no outcome yet.
func (v *View) Open() bool {
	return slices.ContainsFunc(v.Results, func(r Result) bool { return r.Outcome == nil })
}

func (v *View) takeFormer(r *record.Record) bool {
	o := r.Object()
	if o != nil {
		v.Former = append(v.Former, o)
	}
	return o != nil
}

// Definitions returns the view's definitions, by kind and name.
func (v *View) Definitions() (definitions []*record.Object) {
	for _, kind := range slices.Sorted(maps.Keys(v.live)) {
		if kind.Definition() {
			definitions = append(definitions, v.live[kind]...)
		}
	}
	return definitions
}

// WithDefinitions returns a copy of the view that has these definitions in place of its own.
func (v *View) WithDefinitions(definitions []*record.Object) *View {
	other := *v
	other.live = maps.Clone(v.live)
	maps.DeleteFunc(other.live, func(kind record.Kind, _ []*record.Object) bool { return kind.Definition() })
	for _, o := range slices.SortedFunc(slices.Values(definitions), byName) {
		other.live[o.Kind] = append(other.live[o.Kind], o)
	}
	return &other
}

// Dependencies returns the names of the ops that must succeed before op starts.
func Dependencies(op *record.Object) []string {
	return strings.FieldsFunc(op.Annotations[apis.AnnotationDependsOn], func(r rune) bool { return r == ',' || r == ' ' })
}

// TTL returns for how many seconds an op is kept once it has ended in phase. Zero is for ever.
func TTL(spec *opsv1.OpsRequestSpec, phase opsv1.OpsPhase) int32 {
	if phase == opsv1.OpsSucceed {
		return spec.TTLSecondsAfterSucceed
	}
	return spec.TTLSecondsAfterUnsuccessfulCompletion
}

// RequestedDefinitions returns the ComponentDefinitions that op would move components to.
func RequestedDefinitions(op *record.Object) []string {
	request := record.As[opsv1.OpsRequest](op)
	if request == nil || request.Spec.Upgrade == nil {
		return nil
	}
	var names []string
	for _, c := range request.Spec.Upgrade.Components {
		if c.ComponentDefinitionName != nil {
			names = append(names, *c.ComponentDefinitionName)
		}
	}
	return names
}

// WorkRoots returns where to look for the work of an op, by way of WorksFor:
// the op itself, the Parameter or the Backup that it asks for, and the Jobs that its status lists.
func WorkRoots(op *record.Object) []record.Ref {
	roots := []record.Ref{op.Ref}
	request := record.As[opsv1.OpsRequest](op)
	if request == nil {
		return roots
	}
	if request.Spec.Type == opsv1.TypeReconfiguring {
		roots = append(roots, record.Ref{Kind: record.KindParameter, Namespace: op.Namespace, Name: op.Name})
	}
	if b := request.Spec.Backup; request.Spec.Type == opsv1.TypeBackup && b != nil && b.BackupName != "" {
		roots = append(roots, record.Ref{Kind: record.KindBackup, Namespace: op.Namespace, Name: b.BackupName})
	}
	for _, name := range slices.Sorted(maps.Keys(request.Status.Components)) {
		for _, detail := range request.Status.Components[name].ProgressDetails {
			for _, task := range detail.ActionTasks {
				if job, isJob := strings.CutPrefix(task.ObjectKey, "Job/"); isJob {
					roots = append(roots, record.Ref{Kind: record.KindJob, Namespace: op.Namespace, Name: job})
				}
			}
		}
	}
	return roots
}
