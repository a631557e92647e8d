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
		return younger || order > 0 || unordered && !o.Gone
	}
	if known.Gone {
		// A watch also reports an object as deleted when it loses a label, and it can come back.
		return !known.Buried && !o.Gone && order > 0
	}
	// The same version comes again when a new key or release projects it differently.
	return unordered || order >= 0
}
