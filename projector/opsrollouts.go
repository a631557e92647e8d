package projector

import (
	"cmp"
	"slices"

	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

// opsRollouts keeps their rows, and announces those whose views a record that has just been folded may change.
func (f *fold) opsRollouts(r *record.Record) {
	switch o := r.Object(); {
	case r.Epoch != nil:
		for _, row := range f.tx.OpsRollouts("") {
			f.touch(row.Key)
		}
	case r.Decision != nil && r.Key().IsOpsRollout():
		f.followTargets(r)
	case r.Decision != nil:
		for _, follower := range f.tx.Followers(r.Key()) {
			f.tx.PutUnwell(follower, unwell(r.Decision))
			f.touch(follower.OpsRollout)
		}
	case o == nil:
	case o.Kind == record.KindOpsRollout && o.Manifest != nil:
		f.opsRolloutObject(o)
	case o.Kind == record.KindCluster, o.Kind == record.KindOpsRequest:
		for _, follower := range f.tx.Followers(o.Key()) {
			f.touch(follower.OpsRollout)
		}
	}
}

func unwell(d *record.Decision) bool { return slices.ContainsFunc(d.Memory.Waits, record.Wait.Unwell) }

func (f *fold) opsRolloutObject(o *record.Object) {
	row, _ := f.tx.OpsRollout(o.Key())
	row.Key, row.Created = o.Key(), cmp.Or(row.Created, o.Created)
	if row.Request == 0 || f.current(o) {
		row.Request = o.Seq
	}
	// Nothing is known of what an unreadable one names.
	scope := []string{""}
	if rollout := record.As[opslogv1.OpsRollout](o); rollout != nil {
		scope = rollout.Scope()
	}
	row.Scope = slices.Compact(slices.Sorted(slices.Values(append(scope, row.Scope...))))
	f.tx.PutOpsRollout(row)
}

// followTargets has an OpsRollout follow each Cluster from its batch on, until all is over.
func (f *fold) followTargets(r *record.Record) {
	state := r.Decision.Memory.OpsRollout
	row, known := f.tx.OpsRollout(r.Key())
	if state == nil || !known {
		return
	}
	before := row
	if fixes := len(r.Decision.Targets) > 0; fixes || !state.Fixed || state.Over() {
		for i, target := range f.tx.Targets(row)[:row.Followed] {
			f.tx.DropFollower(target.Key, store.Follower{OpsRollout: row.Key, Index: i})
		}
		if row.Followed = 0; fixes {
			row.Targets = r.Seq
		} else if !state.Fixed {
			row.Targets = 0
		}
	}
	// An excerpt may lack the decision that fixed them.
	for targets := f.tx.Targets(row); !state.Over() && row.Followed < min(state.Next, len(targets)); row.Followed++ {
		cluster, follower := targets[row.Followed].Key, store.Follower{OpsRollout: row.Key, Index: row.Followed}
		f.tx.PutFollower(cluster, follower)
		f.tx.PutUnwell(follower, unwell(new(f.tx.LastDecision(cluster))))
	}
	if row.Targets != before.Targets || row.Followed != before.Followed {
		f.tx.PutOpsRollout(row)
	}
}
