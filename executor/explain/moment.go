package explain

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/view"
)

// Moment is a Cluster as the engine saw it at one record, and what follows from that.
type Moment struct {
	Cluster record.Key  `json:"cluster"`
	Seq     uint64      `json:"seq"`
	Type    record.Type `json:"type"`
	Time    time.Time   `json:"time"`
	Objects []Seen      `json:"objects"`
	// Steps had no outcome yet. The engine awaits them before it plans again.
	Steps []Step `json:"steps"`
	// Plan is what this release's planner decides from Objects at Time.
	Plan Plan `json:"plan"`
	// Verdict compares it with the record, if that is a decision.
	Verdict *replay.Verdict `json:"verdict,omitempty"`
	WhatIf  *WhatIf         `json:"whatIf,omitempty"`
	// Decisions is 1 if the record is a decision, and Diverged is 1 if it diverged.
	Decisions int `json:"decisions"`
	Diverged  int `json:"diverged"`
}

// Seen is one object of a view.
type Seen struct {
	Seq     uint64         `json:"seq"`
	Summary string         `json:"summary"`
	Object  *record.Object `json:"object"`
}

// Plan is a record.Plan with the state of every op in the view, changed or not.
type Plan struct {
	Steps []record.Step    `json:"steps"`
	Ops   []record.OpState `json:"ops"`
	// Waits are the workload's.
	Waits []record.Wait `json:"waits"`
}

// WhatIf is what would have been decided from a patched view.
type WhatIf struct {
	Patched []Patched `json:"patched"`
	Plan    Plan      `json:"plan"`
	// Diff leads from the plan without the patches to the one with them, and is empty if they agree.
	Diff string `json:"diff"`
}

// Patched is what a what-if changed in one object.
type Patched struct {
	Object  string   `json:"object"`
	Changes []Change `json:"changes"`
}

// At returns a moment of a subject: its latest, if at is zero. Patches may be nil.
func At(views *store.Store, planner replay.Planner, subject Subject, at Point, patches []replay.Patch) (m Moment, err error) {
	err = views.Read(func(tx *store.Tx) error {
		cluster, r, err := subject.locate(tx, at)
		if err != nil {
			return err
		}
		m = Moment{Cluster: cluster, Seq: r.Seq, Type: r.Type, Time: cmp.Or(at.Time, r.Time), Objects: []Seen{}}
		v, err := m.load(tx, planner, r, at.Time.IsZero() && at.Seq != 0)
		if err != nil {
			return err
		}
		objects, err := replay.Objects(v, tx.Record)
		if err != nil {
			return err
		}
		for _, o := range objects {
			m.Objects = append(m.Objects, Seen{Seq: o.Seq, Summary: summary(o), Object: o})
		}
		if m.Steps, err = underWay(tx, v, ""); err != nil {
			return err
		}
		plan, err := planner.Run(v, m.Time)
		if m.Plan = withAllOps(v, plan); err != nil || patches == nil {
			return err
		}
		return m.suppose(tx, planner, v, plan, objects, patches)
	})
	if errors.Is(err, replay.ErrBadPatch) {
		err = Invalid("%s", err)
	}
	return m, err
}

// load returns what a decision was made from if it was asked for by number, and otherwise the view after r.
func (m *Moment) load(tx *store.Tx, planner replay.Planner, r *record.Record, byNumber bool) (*view.View, error) {
	d := r.Decision
	if d == nil || d.Cluster != m.Cluster || !byNumber {
		return replay.ViewAfter(tx, m.Cluster, r.Seq)
	}
	verdict, err := planner.Check(tx, r)
	if err != nil {
		return nil, err
	}
	m.Time, m.Verdict, m.Decisions = d.Now, &verdict, 1
	if verdict.Diverged() {
		m.Diverged = 1
	}
	return view.Build(d.Cluster, d.Basis, tx.Record)
}

func (m *Moment) suppose(tx *store.Tx, planner replay.Planner, v *view.View, actual record.Plan,
	objects []*record.Object, patches []replay.Patch,
) error {
	v, supposed, err := replay.Suppose(tx, v, m.Time, patches)
	if err != nil {
		return err
	}
	plan, err := planner.Run(v, m.Time)
	if err != nil {
		return err
	}
	m.WhatIf = &WhatIf{Plan: withAllOps(v, plan)}
	for _, o := range supposed {
		var before *record.Object
		if i := slices.IndexFunc(objects, func(other *record.Object) bool { return other.Ref == o.Ref && other.UID == o.UID }); i >= 0 {
			before = objects[i]
		}
		m.WhatIf.Patched = append(m.WhatIf.Patched, Patched{Object: o.String(), Changes: orEmpty(allChanges(before, o))})
	}
	m.WhatIf.Diff, err = replay.Diff("as it was", worded(actual), "what if", worded(plan))
	return err
}

// worded returns a plan as it would be shown and sent.
func worded(plan record.Plan) record.Plan {
	plan.Steps, plan.Ops, plan.Memory.Waits = slices.Clone(plan.Steps), slices.Clone(plan.Ops), wait.AllWorded(plan.Memory.Waits)
	for i, step := range plan.Steps {
		plan.Steps[i] = wait.WordedStep(step)
	}
	for i, state := range plan.Ops {
		plan.Ops[i] = wait.WordedState(state)
	}
	return plan
}

func withAllOps(v *view.View, plan record.Plan) Plan {
	plan = worded(plan)
	p := Plan{Steps: orEmpty(plan.Steps), Ops: orEmpty(plan.Ops), Waits: orEmpty(plan.Memory.Waits)}
	for _, op := range v.Ops {
		if op.State != nil && !slices.ContainsFunc(plan.Ops, func(s record.OpState) bool { return s.UID == op.State.UID }) {
			p.Ops = append(p.Ops, wait.WordedState(*op.State))
		}
	}
	slices.SortStableFunc(p.Ops, func(a, b record.OpState) int { return cmp.Compare(a.Ticket, b.Ticket) })
	return p
}

// locate finds the Cluster and the record that a subject and a point name.
func (s Subject) locate(tx *store.Tx, at Point) (cluster record.Key, r *record.Record, err error) {
	head := tx.Cursor().Seq
	if at.Seq != 0 {
		if r, err = tx.Record(at.Seq); errors.Is(err, store.ErrNoRecord) {
			return cluster, nil, notFound("there is no record %d; the last is %d", at.Seq, head)
		} else if err != nil {
			return cluster, nil, err
		}
	}
	var op *store.OpRow
	if s.Named() {
		op, cluster, err = s.Resolve(tx)
	} else {
		cluster, err = s.impliedCluster(tx, r)
	}
	if err != nil {
		return cluster, nil, err
	}
	seq := tx.Latest(cluster, cmp.Or(at.Seq, head))
	switch {
	case !at.Time.IsZero():
		seq = tx.LatestAt(cluster, at.Time)
	case at.Seq == 0 && op != nil && op.Last != 0:
		seq = op.Last
	}
	if seq == 0 {
		return cluster, nil, notFound("the log holds nothing of Cluster %s that early", cluster)
	}
	if r == nil {
		r, err = tx.Record(seq)
	}
	return cluster, r, err
}

// impliedCluster returns the Cluster that r, which may be nil, is about, or else the only one.
func (s Subject) impliedCluster(tx *store.Tx, r *record.Record) (record.Key, error) {
	clusters := tx.Clusters(s.Namespace)
	if r != nil {
		for _, cluster := range clusters {
			if tx.Latest(cluster, r.Seq) == r.Seq {
				return cluster, nil
			}
		}
		if r.Key() != (record.Key{}) {
			return record.Key{}, notFound("record %d is about no Cluster in %s", r.Seq, Scope(s.Namespace))
		}
	}
	switch clusters = slices.DeleteFunc(clusters, func(k record.Key) bool { return !k.IsCluster() }); len(clusters) {
	case 0:
		return record.Key{}, notFound("the log has no Cluster in %s", Scope(s.Namespace))
	case 1:
		return clusters[0], nil
	}
	return record.Key{}, Invalid("there are %d Clusters, such as %s and %s: name an op or cluster/NAME",
		len(clusters), clusters[0], clusters[1])
}
