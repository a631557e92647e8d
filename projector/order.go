package projector

import (
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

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
