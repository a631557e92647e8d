package intake

import (
	"crypto/sha256"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
)

// version is the latest that the log was given under one name.
type version struct {
	row    store.ObjectRow
	digest [sha256.Size]byte
	role   string
	// skipped is a later observation that converted to the same.
	skipped *record.Object
}

// replacedBy reports whether the fold would put o in v's place.
func (v *version) replacedBy(o *record.Object) bool {
	return v.row.UID == "" || projector.Supersedes(o, v.row)
}

// skippedAfter reports whether an observation later than o was left out.
func (v *version) skippedAfter(o *record.Object) bool {
	return v.skipped != nil && v.skipped.UID == o.UID && v.skipped.ResourceVersion != o.ResourceVersion &&
		projector.Supersedes(v.skipped, projector.RowAfter(o, v.row))
}

// after returns the version that o makes of v.
func (v *version) after(o *record.Object) *version {
	// A manifest holds its own version, so that still counts where writes name it.
	content := *o
	content.ResourceVersion, content.Found, content.Manifest = "", false, nil
	encoded, _ := json.Marshal(&content) // It is made of JSON.
	next := &version{row: projector.RowAfter(o, v.row), digest: sha256.Sum256(append(encoded, o.Manifest...)), role: o.Labels[apis.LabelRole]}
	if v.skippedAfter(o) {
		next.skipped = v.skipped
	}
	return next
}
