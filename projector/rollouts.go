package projector

import (
	"cmp"
	"math"
	"slices"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

// rollout keeps a Cluster's place in line as its latest decision has it.
func (f *fold) rollout(r *record.Record) {
	d := r.Decision
	old, rollout := f.tx.Place(d.Cluster), d.Memory.Rollout
	place := store.Place{Cluster: d.Cluster, Ticket: cmp.Or(old.Ticket, r.Seq), Failed: rollout.Is(record.RolloutFailed)}
	switch {
	case rollout.Is(record.RolloutWaiting, record.RolloutRolling, record.RolloutFailed):
		for _, change := range rollout.Changes {
			place.Definitions = append(place.Definitions, change.Ref)
		}
	case rollout.Is(record.RolloutDone) && old.Ticket != 0:
		for _, change := range rollout.Changes {
			f.tx.PutProven(change)
		}
	}
	f.move(old, place)
}

// move changes a place, and touches the Clusters that this may let go on, or stop.
func (f *fold) move(old, place store.Place) {
	if slices.Equal(old.Definitions, place.Definitions) && old.Failed == place.Failed {
		return
	}
	f.tx.PutPlace(old, place)
	concerned := record.RolloutWidth
	if old.Failed || place.Failed {
		concerned = math.MaxInt
	}
	for _, ref := range slices.Concat(old.Definitions, place.Definitions) {
		for _, cluster := range f.tx.InLine(ref, concerned) {
			f.touch(cluster)
		}
	}
}

// dropUnwatched takes the Clusters that get no more turns out of every line.
func (f *fold) dropUnwatched(epoch *record.Epoch) {
	for _, place := range f.tx.Places() {
		if len(epoch.Namespaces) > 0 && !slices.Contains(epoch.Namespaces, place.Cluster.Namespace) {
			f.move(place, store.Place{Cluster: place.Cluster})
		}
	}
}
