package model

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/view"
)

// FromView returns a standalone engine that goes on from a view at options.Start.
func FromView(v *view.View, options Options) (*Engine, error) {
	w := New(options)
	data, err := w.Seed(v)
	if err != nil {
		return nil, err
	}
	e := NewEngine(w, data)
	for _, o := range v.Referenced {
		if o.Kind == record.KindCluster && o.Key() != v.Key {
			e.bystanders = append(e.bystanders, o.Key())
		}
	}
	epoch := record.Epoch{
		Mode: record.ModeStandalone, Kinds: Kinds, ClusterDomain: v.Epoch.ClusterDomain, InPlaceResize: v.Epoch.InPlaceResize,
		Forecast: v.Epoch.Forecast, Tools: v.Epoch.Tools,
	}
	_, err = e.Append([]*record.Record{{Epoch: &epoch}})
	return e, err
}

// Seed fills an empty World from a view, and returns the log that leads there.
// A pod that is down comes up. Digests stay digests, so the World must have no Converter.
// A storage class that the view lacks is taken to grow.
func (w *World) Seed(v *view.View) (*Data, error) {
	w.seeded = true
	var objects []*record.Object
	for _, kind := range Kinds {
		// A pod's database needs its definition, and the pod its claims.
		if kind != record.KindPod && kind != record.KindEvent {
			objects = append(objects, v.All(kind)...)
		}
	}
	decision := &record.Decision{Cluster: v.Key, Now: w.now, Planner: plan.Version, Plan: record.Plan{Memory: v.Memory}}
	decision.Memory.Attempts, decision.Memory.Rollout = nil, nil
	for _, op := range v.Ops {
		if objects = append(objects, op.Object); op.State != nil {
			decision.Ops = append(decision.Ops, *op.State)
		}
	}
	var records []*record.Record
	for _, o := range slices.Concat(objects, v.All(record.KindPod), v.Workers) {
		if o.Gone || w.objects[o.Ref] != nil {
			continue
		}
		if err := w.adopt(o); err != nil {
			return nil, fmt.Errorf("model %s: %w", o.Ref, err)
		}
		records = append(records, &record.Record{Observation: w.Get(o.Ref)})
	}
	// The log has what serviceRefs select, and the World does not: nothing happens to other Clusters.
	for _, o := range v.Referenced {
		if w.objects[o.Ref] == nil {
			records = append(records, &record.Record{Observation: o})
		}
	}
	w.completeSeed(v)
	w.Settle()
	data := &Data{Views: store.Memory()}
	_, _, err := data.commit(w.now, append(records, &record.Record{Decision: decision}))
	return data, err
}

// adopt puts a recorded object in the World as it is.
func (w *World) adopt(recorded *record.Object) error {
	if recorded.Pod != nil {
		recorded = layout.MainFirst(recorded, w.definitionOf(recorded))
	}
	first := *recorded
	if version, err := strconv.ParseUint(first.ResourceVersion, 10, 63); err == nil {
		w.version = max(w.version, version)
	}
	// Our own UIDs must differ from those of a view that came from a World.
	if n := 0; len(first.UID) > 0 {
		_, _ = fmt.Sscanf(first.UID, "uid-%d", &n) // Any other UID leaves 0.
		w.uids = max(w.uids, n)
	}
	o := w.insert(&object{Object: &first, typed: kinds.NewTyped(first.Kind)})
	if summarized := first.ConfigRenderer != nil || first.ParametersDefinition != nil; summarized {
		return nil
	}
	if full(first.Kind) {
		return kjson.Unmarshal(first.Manifest, &o.content)
	}
	meta := o.typed.(metav1.Object)
	meta.SetName(first.Name)
	meta.SetLabels(maps.Clone(first.Labels))
	meta.SetAnnotations(maps.Clone(first.Annotations))
	if pod, ok := o.typed.(*corev1.Pod); ok && len(first.WorksFor) == 0 {
		return w.adoptPod(o, pod)
	}
	return nil
}

func (w *World) adoptPod(o *object, pod *corev1.Pod) error {
	for _, c := range o.Pod.Containers {
		container := corev1.Container{Name: c.Name, Image: c.Image, Resources: *c.Resources.DeepCopy()}
		pod.Spec.Containers = append(pod.Spec.Containers, container)
	}
	if len(pod.Spec.Containers) == 0 {
		return fmt.Errorf("%s has no container", o.Name)
	}
	w.enrol(o, pod)
	m := o.member
	for _, claim := range w.byKind[record.KindClaim] {
		if layout.PodOfClaim(claim.Object) == o.Name {
			m.claims = append(m.claims, claim.Name)
		}
	}
	m.role, m.reported, m.db.joined[o.Name] = o.Labels[apis.LabelRole], o.Labels[apis.LabelRole], true
	if o.Pod.Ready {
		m.started, m.condition.started = w.now, true
	}
	if len(m.roles) > 0 && m.role == m.roles[0] {
		m.db.leader = o
	}
	return nil
}

// completeSeed adds what a view does not show.
func (w *World) completeSeed(v *view.View) {
	classes := []string{defaultClass}
	for _, claim := range w.byKind[record.KindClaim] {
		classes = append(classes, claim.Claim.StorageClass)
	}
	for _, name := range classes {
		if name != "" && w.Get(clusterScoped(record.KindStorageClass, name)) == nil {
			w.AddClass(name, true)
		}
	}
	ours := w.usage(v.Key.Namespace, "", nil)
	for _, quota := range w.byKind[record.KindQuota] {
		quota.elsewhere = quota.Quota.Used.DeepCopy()
		for name, used := range quota.elsewhere {
			used.Sub(ours[name])
			quota.elsewhere[name] = used
		}
	}
}
