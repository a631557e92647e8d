package replay

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/view"
)

// lookAhead bounds a search for a record that may not be there.
const lookAhead = 1000

// ViewAfter returns a Cluster's view as it was once record seq had been folded.
// The cost depends on the records since the decision before, not on the length of the log.
func ViewAfter(tx *store.Tx, cluster record.Key, seq uint64) (*view.View, error) {
	e := excerpt{tx: tx, cluster: cluster, through: seq, seqs: sets.New[uint64]()}
	e.addHistory()
	e.addNextBasis()
	views, err := e.fold()
	if err != nil {
		return nil, err
	}
	v, err := views.View(cluster)
	if err != nil || v.Basis.Line == nil {
		return v, err
	}
	// The excerpt holds no other Cluster, so the line is the one that was last seen.
	previous, err := tx.Record(v.Basis.Previous)
	if err == nil {
		v.Basis.Line = previous.Decision.Basis.Line
	}
	return v, err
}

// An excerpt chooses the few records whose fold gives the same view as the whole log up to a point.
type excerpt struct {
	tx      *store.Tx
	cluster record.Key
	through uint64
	seqs    sets.Set[uint64]
}

// addHistory adds the nearest decision's basis and all that came after it. That
// includes what was appended while the planner ran, before the decision itself.
func (e *excerpt) addHistory() {
	var planned uint64
	for r := range e.tx.WalkBackwards(e.cluster, e.through) {
		if r.Seq <= planned {
			return
		}
		e.seqs.Insert(r.Seq)
		if r.Decision != nil && planned == 0 {
			basis := r.Decision.Basis.All()
			e.seqs.Insert(basis...)
			planned = slices.Max(append(basis, 0))
		}
	}
}

// addNextBasis finds what no Cluster's history lists: a definition that has
// changed since, or an Event that came before its object.
func (e *excerpt) addNextBasis() {
	left := lookAhead
	for r := range e.tx.Walk(e.cluster, e.through+1) {
		if r.Decision != nil {
			e.seqs.Insert(r.Decision.Basis.All()...)
		}
		if left--; r.Decision != nil || left == 0 {
			return
		}
	}
}

func (e *excerpt) fold() (*store.Store, error) {
	epochs := e.tx.Epochs()
	if next, _ := slices.BinarySearch(epochs, e.through+1); next > 0 {
		e.seqs.Insert(epochs[next-1])
	}
	for _, kind := range kinds.All() {
		if !slices.Contains([]kinds.Placement{kinds.ByScope, kinds.ByNamespace, kinds.ByClusterReference}, kind.View) {
			continue
		}
		ownNamespaceOnly := kind.View != kinds.ByClusterReference && !kind.ClusterScoped
		for _, row := range e.tx.Objects(kind.Kind) {
			if !ownNamespaceOnly || row.Ref.Namespace == e.cluster.Namespace {
				e.seqs.Insert(row.Seq)
			}
		}
	}
	records := map[uint64]*record.Record{}
	for pending := e.seqs.UnsortedList(); len(pending) > 0; pending = pending[1:] {
		seq := pending[0]
		if seq > e.through || records[seq] != nil {
			continue
		}
		r, err := e.tx.Record(seq)
		if err != nil {
			return nil, err
		}
		records[seq] = r
		// The fold drops the state of an op that it has not met, and would reopen one whose end it has not.
		if o := r.Object(); o != nil && o.Kind == record.KindOpsRequest {
			if op, found := e.tx.Op(o.Key(), o.UID); found {
				pending = append(pending, op.First, max(op.First, op.Last), max(op.First, op.State), op.Object)
			}
		}
	}
	var ordered []*record.Record
	for _, seq := range slices.Sorted(maps.Keys(records)) {
		ordered = append(ordered, records[seq])
	}
	views := store.Memory()
	_, err := projector.ApplyExcerpt(views, ordered)
	return views, err
}
