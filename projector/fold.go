package projector

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

// fold applies one batch of records.
type fold struct {
	tx *store.Tx
	// chained says that no record of the log is left out.
	chained bool
	// replaced is the version of the same object that the record at hand has taken the place of, or 0.
	replaced uint64

	touched []record.Key
	seen    sets.Set[record.Key]
	// A shared object changed that any Cluster may use, or any unfinished op of these namespaces ("" is all).
	everyCluster bool
	opsIn        []string
	// clustersIn holds the namespaces in which an object changed that each of their Clusters sees.
	clustersIn []string
	// used holds the Nodes, volumes and quotas that have changed.
	used []record.Ref
	// epoch is the latest, once it has been asked for.
	epoch *record.Epoch
	// endedIn holds the namespaces in which an op has ended.
	endedIn []string
}

func (f *fold) record(r *record.Record) {
	about, observed := r.Key(), false
	f.replaced = 0
	if r.Epoch != nil {
		observed = f.observing()
		f.epoch = r.Epoch
	}
	if o := r.Object(); o != nil {
		var owner record.Key
		if o.Kind == record.KindEvent {
			owner = f.event(o)
		} else {
			owner = f.object(o)
		}
		about = cmp.Or(about, owner)
	}
	f.tx.PutRecord(r, about)
	f.touch(about)
	switch {
	case r.Epoch != nil:
		f.everyCluster = true
		f.dropUnwatched(r.Epoch)
		if r.Epoch.Mode != record.ModeObserve && observed {
			f.reopenOps()
		}
	case r.Delivery != nil:
		f.tx.PutDelivery(r)
	case r.Command != nil:
		f.tx.PutCommand(r)
	case r.Decision != nil:
		f.tx.PutDecided(about, store.Decided{Seq: r.Seq})
		f.tx.PutWaits(about, r.Decision.Memory.Waits)
		f.rollout(r)
		f.opStates(r)
	case r.Outcome != nil:
		if decided := f.tx.Decided(about); decided.Seq == r.Outcome.Decision {
			decided.Outcomes = append(decided.Outcomes, r.Seq)
			f.tx.PutDecided(about, decided)
		}
	}
}

// object folds one version of an object, and returns the Cluster it belongs to.
func (f *fold) object(o *record.Object) record.Key {
	old, known := f.tx.Object(o.Ref)
	if known && !Supersedes(o, old) {
		if o.Kind == record.KindOpsRequest && o.Gone {
			f.opObject(o, o.Key())
		}
		return old.Key()
	}
	row := RowAfter(o, old)
	if old.UID == o.UID {
		f.replaced = old.Seq
	}
	if o.Gone {
		f.tx.DropEvents(o.UID)
	}
	if known && old.UID != o.UID && !old.Gone {
		f.tx.DropEvents(old.UID)
	}
	f.tx.PutObject(old, row)
	f.place(old, o)
	f.references(old, row, o)
	f.touch(old.Key())
	f.touch(row.Key())

	if o.Kind == record.KindOpsRequest {
		f.opObject(o, row.Key())
	}
	switch kinds.Get(o.Kind).View {
	case kinds.ByScope, kinds.ByOpReference:
		f.opsIn = append(f.opsIn, o.Namespace)
	case kinds.ByClusterReference:
		f.everyCluster = true
	case kinds.ByNamespace:
		if wasShared := known && old.Cluster == ""; wasShared || row.Cluster == "" {
			f.clustersIn = append(f.clustersIn, o.Namespace)
		}
	}
	return row.Key()
}

// place follows pods to their Nodes, and claims to their volumes.
func (f *fold) place(old store.ObjectRow, o *record.Object) {
	if o.Kind == record.KindPod || o.Kind == record.KindClaim || o.Kind == record.KindNode || o.Kind == record.KindVolume {
		var before *record.Object
		if old.Seq != 0 {
			before = f.tx.ObjectAt(old.Seq)
		}
		f.tx.PutPlacement(before, o)
	}
	if o.Kind == record.KindQuota || kinds.Get(o.Kind).View == kinds.ByPodReference {
		f.used = append(f.used, o.Ref)
	}
}

// event keeps the latest Event of each topic and signer about an object, which
// need not be the last to arrive. It may arrive before the object does.
func (f *fold) event(o *record.Object) record.Key {
	if o.Event == nil {
		return record.Key{}
	}
	subject, _ := f.tx.Object(o.Event.About)
	if subject.Gone && subject.UID == o.Event.AboutUID {
		return subject.Key()
	}
	if old := f.tx.Event(o.Event); old == nil || replacesEvent(o, old) {
		f.tx.PutEvent(o)
	}
	return subject.Key()
}

func replacesEvent(o, old *record.Object) bool {
	switch {
	case o.Event.Signer != "":
		return record.CompareReports(o, old) > 0
	case o.Event.Role != nil:
		return record.CompareReports(o, old) >= 0
	}
	return !o.Event.Last.Before(old.Event.Last)
}

func (f *fold) touch(key record.Key) {
	if key != (record.Key{}) && !f.seen.Has(key) {
		f.seen.Insert(key)
		f.touched = append(f.touched, key)
	}
}

func (f *fold) touchDependents() {
	if f.everyCluster {
		if f.tx.Epoch().JudgesDefinitions {
			f.touch(record.DefinitionsKey)
		}
		for _, cluster := range f.tx.Objects(record.KindCluster) {
			f.touch(cluster.Key())
		}
		f.touchClustersOf(f.tx.OpenOps(""))
		return
	}
	for _, ref := range f.used {
		for _, cluster := range f.tx.Users(ref) {
			f.touch(cluster)
		}
	}
	if namespaces := sets.New(f.clustersIn...); len(namespaces) > 0 {
		for _, cluster := range f.tx.Objects(record.KindCluster) {
			if namespaces.Has(cluster.Ref.Namespace) {
				f.touch(cluster.Key())
			}
		}
	}
	for _, namespace := range sets.List(sets.New(f.opsIn...)) {
		f.touchClustersOf(f.tx.UnfinishedOps(namespace))
	}
	for _, namespace := range sets.List(sets.New(f.endedIn...)) {
		f.touchClustersOf(f.tx.DependentOps(namespace))
	}
}

func (f *fold) touchClustersOf(ops []store.OpRow) {
	for _, op := range ops {
		f.touch(op.Cluster)
	}
}

// Supersedes reports whether o is later than what is known under its name.
//
// Outcomes and informers race, so versions arrive in any order, and a pod that
// was deleted must never look alive again.
func Supersedes(o *record.Object, known store.ObjectRow) bool {
	order, err := resourceversion.CompareResourceVersion(o.ResourceVersion, known.ResourceVersion)
	// A file typed by hand may have no versions. Then its order is all there is.
	unordered := err != nil
	if o.UID != known.UID {
		// A restored or recreated control plane counts versions anew, so age counts too.
		younger := !known.Created.IsZero() && o.Created.After(known.Created)
		nextInFile := unordered && !o.Gone
		return younger || order > 0 || nextInFile
	}
	if known.Gone && known.Unversioned && o.Found {
		// The deletion was inferred from a list or a read that showed the past.
		return unordered || order >= 0
	}
	if known.Gone {
		// A watch also reports an object as deleted when it loses a label, and it can come back.
		return !known.Unversioned && !o.Gone && order > 0
	}
	// The same version comes again when a new key or release converts it differently.
	return unordered || order >= 0
}

// RowAfter returns the row under a name once o has superseded old, which may be zero.
func RowAfter(o *record.Object, old store.ObjectRow) store.ObjectRow {
	row := store.ObjectRow{
		Ref: o.Ref, Seq: o.Seq, UID: o.UID, ResourceVersion: o.ResourceVersion, Created: o.Created, Cluster: o.Cluster, Gone: o.Gone,
	}
	// A deletion may say no more than the UID, and must still outrank what came before it.
	if row.Unversioned = o.Gone && o.ResourceVersion == ""; row.Unversioned {
		row.ResourceVersion = old.ResourceVersion
	}
	if o.Gone && old.UID == o.UID {
		row.Created, row.Cluster = old.Created, old.Cluster
	}
	return row
}
