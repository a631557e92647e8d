package replay

import (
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
	running, err := firstRunning(tx, op)
	if running == nil || err != nil {
		return nil, err
	}
	basis := running.Decision.Basis
	v, err := view.Build(op.Cluster, basis, tx.Record)
	if err != nil {
		return nil, err
	}
	generation := StateIn(running, op.UID).Status.ClusterGeneration
	edit, err := findEdit(tx, op, v.Cluster(), generation)
	if edit == nil || err != nil {
		return nil, err
	}
	// A later generation may hold the work of a later op, or of a person.
	if edit.Generation > generation {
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
	err = WalkBackwards(tx, op.Cluster, edit.Seq, func(r *record.Record) (bool, error) {
		before := r.Object()
		if before == nil || before.UID != edit.UID || before.Generation >= edit.Generation {
			left--
			return left > 0, nil
		}
		changes, err := lacking(before)
		for _, c := range changes {
			d.Edit = append(d.Edit, c.String())
		}
		return false, err
	})
	return d, err
}

// firstRunning returns the decision that first saw another controller past the op's edit.
func firstRunning(tx *store.Tx, op store.OpRow) (found *record.Record, err error) {
	err = Walk(tx, op.Cluster, op.First, func(r *record.Record) (bool, error) {
		state := StateIn(r, op.UID)
		if state == nil {
			return r.Seq < op.State, nil
		}
		if state.Observed && state.Status.Phase == opsv1.OpsRunning && state.Status.ClusterGeneration > 0 {
			found = r
		}
		return found == nil && state.Observed && r.Seq < op.State, nil
	})
	return found, err
}

// findEdit returns the first version of the Cluster that has reached a
// generation. Informers give no order between kinds, so it may lie on either
// side of seen, the version that was known when the op was first Running.
func findEdit(tx *store.Tx, op store.OpRow, seen *record.Object, generation int64) (edit *record.Object, err error) {
	version := func(r *record.Record) *record.Object {
		if o := r.Object(); o != nil && o.Kind == record.KindCluster && !o.Gone && (seen == nil || o.UID == seen.UID) {
			return o
		}
		return nil
	}
	if seen != nil && seen.Generation >= generation {
		err = WalkBackwards(tx, op.Cluster, seen.Seq, func(r *record.Record) (bool, error) {
			o := version(r)
			if o != nil && o.Generation >= generation {
				edit = o
			}
			return o == nil || o == edit, nil
		})
		return edit, err
	}
	left := lookAhead
	err = Walk(tx, op.Cluster, op.First, func(r *record.Record) (bool, error) {
		if o := version(r); o != nil && o.Generation >= generation {
			edit = o
		}
		if op.Last != 0 && r.Seq > op.Last {
			left--
		}
		return edit == nil && left > 0, nil
	})
	return edit, err
}
