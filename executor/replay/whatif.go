package replay

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/view"
)

// ErrBadPatch marks an error in what the user supposed.
var ErrBadPatch = errors.New("bad what-if")

// Objects returns everything in a view, deletions included, by kind and name.
func Objects(v *view.View, get func(seq uint64) (*record.Record, error)) ([]*record.Object, error) {
	var objects []*record.Object
	for _, seq := range v.Basis.Objects {
		r, err := get(seq)
		if err != nil {
			return nil, err
		}
		objects = append(objects, r.Object())
	}
	slices.SortStableFunc(objects, func(a, b *record.Object) int { return strings.Compare(a.String(), b.String()) })
	return objects, nil
}

// Suppose returns the view that v would be had the patched objects been
// observed next, and those objects.
func Suppose(tx *store.Tx, v *view.View, now time.Time, patches []Patch) (*view.View, []*record.Object, error) {
	objects, err := Objects(v, tx.Record)
	if err != nil {
		return nil, nil, err
	}
	basis := v.Basis.All()
	e := excerpt{tx: tx, cluster: v.Key, through: slices.Max(append(basis, 0)), seqs: sets.New(basis...)}
	views, err := e.fold()
	if err != nil {
		return nil, nil, err
	}
	var supposed []*record.Object
	for i, patch := range patches {
		seq := e.through + uint64(i) + 1
		r, err := patch.observe(v.Key, slices.Concat(objects, supposed), seq, now)
		if err != nil {
			return nil, nil, fmt.Errorf("%w: %s/%s: %w", ErrBadPatch, patch.Kind, patch.Name, err)
		}
		if _, err := projector.ApplyExcerpt(views, []*record.Record{r}); err != nil {
			return nil, nil, err
		}
		supposed = append(supposed, r.Object())
	}
	line := v.Basis.Line
	if v, err = views.View(v.Key); err == nil {
		v.Basis.Line = line // The excerpt holds no other Cluster.
	}
	return v, supposed, err
}

// observe returns the record in which the patched object would have arrived.
func (p Patch) observe(cluster record.Key, objects []*record.Object, seq uint64, now time.Time) (*record.Record, error) {
	var base *record.Object
	for _, o := range objects {
		if strings.EqualFold(o.Kind.Name(), p.Kind) && o.Name == p.Name && !o.Gone {
			base = o
		}
	}
	if base == nil {
		if !strings.EqualFold(p.Kind, string(record.KindOpsRequest)) || p.Fields["spec"] == nil {
			return nil, fmt.Errorf("the view of %s holds no such object at that point, and only an OpsRequest can be added", cluster)
		}
		base = newOp(cluster, p.Name, now)
	}
	o, err := p.apply(*base, now)
	if err != nil {
		return nil, err
	}
	raw, err := record.Encode(&record.Record{Seq: seq, Time: now, Observation: o})
	if err != nil {
		return nil, err
	}
	r, err := record.Decode(raw)
	if err != nil {
		return nil, err
	}
	if request := record.As[opsv1.OpsRequest](r.Object()); request != nil && request.Spec.ClusterName != cluster.Name {
		return nil, fmt.Errorf("its clusterName is %q, and the view is of %s", request.Spec.ClusterName, cluster)
	}
	return r, r.Object().Unreadable
}

func newOp(cluster record.Key, name string, now time.Time) *record.Object {
	o := &record.Object{Ref: record.Ref{Kind: record.KindOpsRequest, Namespace: cluster.Namespace, Name: name},
		UID: "what-if-" + name, ResourceVersion: "1", Cluster: cluster.Name, Created: now}
	o.Manifest, _ = json.Marshal(jsonObject{ // Strings and a time always encode.
		"apiVersion": opsv1.GroupVersion.String(), "kind": o.Kind, "spec": jsonObject{"clusterName": cluster.Name},
		"metadata": jsonObject{"namespace": o.Namespace, "name": name, "uid": o.UID, "creationTimestamp": metav1.NewTime(now)},
	})
	return o
}

func (p Patch) apply(o record.Object, now time.Time) (*record.Object, error) {
	switch {
	case deletes(p.Fields):
		o.Gone = true
		return &o, nil
	case o.Manifest != nil:
		return p.applyFull(o, now)
	}
	return p.applySummary(o)
}

func (p Patch) applyFull(o record.Object, now time.Time) (*record.Object, error) {
	var before jsonObject
	if err := decode(o.Manifest, &before); err != nil {
		return nil, err
	}
	after := merge(before, p.Fields).(jsonObject)
	if !reflect.DeepEqual(before["spec"], after["spec"]) {
		o.Generation++
		after = merge(after, jsonObject{"metadata": jsonObject{"generation": o.Generation}}).(jsonObject)
	}
	var err error
	if o.Manifest, err = json.Marshal(after); err != nil {
		return nil, err
	}
	var m metav1.PartialObjectMetadata
	if err := json.Unmarshal(o.Manifest, &m); err != nil {
		return nil, err
	}
	o.Labels, o.Annotations, o.Finalizers = m.Labels, m.Annotations, m.Finalizers
	if m.DeletionTimestamp == nil {
		o.Deleting = time.Time{}
	} else if !o.Terminating() {
		o.Deleting = now
	}
	return &o, nil
}

// applySummary patches a summary. The log does not hold the object's own spec and status.
func (p Patch) applySummary(o record.Object) (*record.Object, error) {
	raw, err := json.Marshal(o)
	if err != nil {
		return nil, err
	}
	var before jsonObject
	if err := decode(raw, &before); err != nil {
		return nil, err
	}
	after := merge(merge(before, p.Fields), p.Fields["metadata"]).(jsonObject)
	delete(after, "metadata")
	if raw, err = json.Marshal(after); err != nil {
		return nil, err
	}
	var patched record.Object
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&patched); err != nil {
		return nil, fmt.Errorf("%w; the log holds a summary of a %s, whose fields `replay --at SEQ -o json` shows", err, o.Kind)
	}
	if !slices.Equal(summaries(patched), summaries(o)) {
		return nil, fmt.Errorf("the patch removes its summary or adds that of another kind")
	}
	return &patched, nil
}

// summaries names those that are set. They are an Object's only pointers.
func summaries(o record.Object) (set []string) {
	for field, value := range reflect.ValueOf(o).Fields() {
		if value.Kind() == reflect.Pointer && !value.IsNil() {
			set = append(set, field.Name)
		}
	}
	return set
}
