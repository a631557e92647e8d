package replay

import (
	"cmp"
	"slices"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/view"
)

// Difference compares the Cluster edit that another controller made for an op with our own.
type Difference struct {
	// Site is set only by a hub.
	Site    string        `json:"site,omitempty"`
	Cluster record.Key    `json:"cluster"`
	Op      string        `json:"op"`
	Type    opsv1.OpsType `json:"type"`
	// Seq is the record of the Cluster as that controller left it.
	Seq        uint64    `json:"seq"`
	Time       time.Time `json:"time"`
	Generation int64     `json:"generation"`
	// Edit is all that opslog would have set. It is empty if the Cluster was not seen before the edit.
	Edit []string `json:"edit"`
	// Fields is empty if the two agree.
	Fields []Field `json:"fields"`
}

// Field is one field that the recorded controller left otherwise than opslog would have.
type Field struct {
	Component string `json:"component,omitempty"`
	Field     string `json:"field"`
	Recorded  string `json:"recorded"`
	Opslog    string `json:"opslog"`
}

// Compare returns nil for an op that opslog ran, or whose edit was not seen.
func (p Planner) Compare(tx *store.Tx, op store.OpRow) (*Difference, error) {
	running := firstRunning(tx, op)
	if running == nil {
		return nil, nil
	}
	basis := running.Decision.Basis
	v, err := view.Build(op.Cluster, basis, tx.Record)
	if err != nil {
		return nil, err
	}
	generation := StateIn(running, op.UID).Status.ClusterGeneration
	edit := findEdit(tx, op, v.Cluster(), generation)
	// A later generation may hold the work of a later op, or of a person.
	if edit == nil || edit.Generation > generation {
		return nil, nil
	}

	basis.States = append(slices.Clone(basis.States), running.Seq)
	others := slices.DeleteFunc(slices.Clone(basis.Objects), func(seq uint64) bool { return v.Cluster() != nil && seq == v.Cluster().Seq })
	lacking := func(cluster *record.Object) ([]draft.Change, error) {
		basis.Objects = append(slices.Clip(others), cluster.Seq)
		v, err := view.Build(op.Cluster, basis, tx.Record)
		if err != nil {
			return nil, err
		}
		return slices.DeleteFunc(p.Edits(v, op.UID), func(c draft.Change) bool { return c.Field == "" }), nil
	}
	d := &Difference{Cluster: op.Cluster, Op: op.Name, Type: op.Type, Seq: edit.Seq, Time: edit.Seen,
		Generation: edit.Generation, Edit: []string{}, Fields: []Field{}}
	changes, err := lacking(edit)
	if err != nil {
		return nil, err
	}
	for _, c := range changes {
		d.Fields = append(d.Fields, Field{Component: c.Component, Field: c.Field, Recorded: c.Was, Opslog: c.Wanted})
	}
	left := lookAhead
	for r := range tx.WalkBackwards(op.Cluster, edit.Seq) {
		if before := r.Object(); before != nil && before.UID == edit.UID && before.Generation < edit.Generation {
			changes, err := lacking(before)
			for _, c := range changes {
				d.Edit = append(d.Edit, c.String())
			}
			return d, err
		}
		if left--; left == 0 {
			break
		}
	}
	return d, nil
}

// firstRunning returns the decision that first saw another controller past the op's edit.
func firstRunning(tx *store.Tx, op store.OpRow) *record.Record {
	for r := range tx.Walk(op.Cluster, op.First) {
		switch state := StateIn(r, op.UID); {
		case state != nil && !state.Observed:
			return nil
		case state != nil && state.Status.Phase == opsv1.OpsRunning && state.Status.ClusterGeneration > 0:
			return r
		case r.Seq >= op.State:
			return nil
		}
	}
	return nil
}

// findEdit returns the first version of the Cluster that has reached a
// generation. Informers give no order between kinds, so it may lie on either
// side of seen, the version that was known when the op was first Running.
func findEdit(tx *store.Tx, op store.OpRow, seen *record.Object, generation int64) (edit *record.Object) {
	version := func(r *record.Record) *record.Object {
		if o := r.Object(); o != nil && o.Kind == record.KindCluster && !o.Gone && (seen == nil || o.UID == seen.UID) {
			return o
		}
		return nil
	}
	if seen != nil && seen.Generation >= generation {
		for r := range tx.WalkBackwards(op.Cluster, seen.Seq) {
			o := version(r)
			if o != nil && o.Generation < generation {
				break
			}
			edit = cmp.Or(o, edit)
		}
		return edit
	}
	left := lookAhead
	for r := range tx.Walk(op.Cluster, op.First) {
		if o := version(r); o != nil && o.Generation >= generation {
			return o
		}
		if op.Last != 0 && r.Seq > op.Last {
			left--
		}
		if left == 0 {
			break
		}
	}
	return nil
}
