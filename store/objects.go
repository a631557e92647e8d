package store

import (
	"time"

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

// ObjectRow is the latest version that is known under a name.
type ObjectRow struct {
	Ref             record.Ref
	Seq             uint64
	UID             string
	ResourceVersion string
	Created         time.Time `json:",omitzero"`
	Cluster         string    `json:",omitempty"`
	Gone            bool      `json:",omitempty"`
	// Unversioned marks a deletion of unknown version, which nothing of that UID supersedes.
	Unversioned bool `json:"Buried,omitempty"`
}

// Key returns the Cluster that the object belongs to, or the zero Key.
func (r ObjectRow) Key() record.Key {
	if r.Cluster == "" {
		return record.Key{}
	}
	return record.Key{Namespace: r.Ref.Namespace, Name: r.Cluster}
}

// Object returns the row under a name.
func (tx *Tx) Object(ref record.Ref) (ObjectRow, bool) {
	return getRow[ObjectRow](tx, refKey(tableObjects, ref))
}

// Objects returns the rows of the objects of a kind that exist.
func (tx *Tx) Objects(kind record.Kind) []ObjectRow {
	return indexed[ObjectRow](tx, key(tableLive, string(kind)))
}

// PutObject replaces the row old, which may be zero, and moves the object to the views it belongs in.
func (tx *Tx) PutObject(old, row ObjectRow) {
	ref := row.Ref
	tx.setRow(refKey(tableObjects, ref), row)
	tx.index(refKey(tableLive, ref), refKey(tableObjects, ref), old.Seq != 0 && !old.Gone, !row.Gone)
	memberKey := func(cluster string) string {
		return key(tableMembers, ref.Namespace, cluster, string(ref.Kind), ref.Name)
	}
	share := func(shared bool) {
		if shared {
			tx.setSeq(refKey(tableShared, ref), row.Seq)
		} else {
			tx.delete(refKey(tableShared, ref))
		}
	}
	switch placement := kinds.Get(ref.Kind).View; {
	case placement == kinds.OwnTable:
		return
	case placement.Shared():
		share(!row.Gone)
		return
	case placement == kinds.ByNamespace:
		share(!row.Gone && row.Cluster == "")
	}
	if old.Cluster != "" && old.Cluster != row.Cluster {
		tx.delete(memberKey(old.Cluster))
	}
	if row.Cluster != "" {
		tx.setSeq(memberKey(row.Cluster), row.Seq)
	}
}

// Event returns the latest Event with the subject, topic and signer of like, or nil.
func (tx *Tx) Event(like *record.Event) *record.Object {
	if seq := tx.getSeq(eventKey(like)); seq != 0 {
		return tx.linked(seq).Object()
	}
	return nil
}

// PutEvent makes o the latest Event of its subject, topic and signer.
func (tx *Tx) PutEvent(o *record.Object) { tx.setSeq(eventKey(o.Event), o.Seq) }

// eventKey keeps signers apart, so that a forged report never displaces a pod's own.
func eventKey(e *record.Event) string {
	if e.Signer == "" {
		return key(tableEvents, e.AboutUID, e.Topic())
	}
	return key(tableEvents, e.AboutUID, e.Topic(), e.Signer)
}

// DropEvents takes the Events about an object out of the views. They stay in the history.
func (tx *Tx) DropEvents(aboutUID string) {
	var keys []string
	for key := range tx.scan(key(tableEvents, aboutUID)) {
		keys = append(keys, key)
	}
	for _, key := range keys {
		tx.delete(key)
	}
}
