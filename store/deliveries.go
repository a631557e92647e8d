package store

import "github.com/opslog/opslog/events/record"

const tableDeliveries = "delivery" // command, parcel

// AuditCommandRefused is a command from the hub that did not run. One that did is listed as its op.
const AuditCommandRefused AuditKind = "CommandRefused"

// PutDelivery makes r the latest word on its parcel.
func (tx *Tx) PutDelivery(r *record.Record) {
	tx.setSeq(key(tableDeliveries, r.Delivery.Command, r.Delivery.Parcel), r.Seq)
}

// Delivery returns the latest record about one sending of a command, or nil.
func (tx *Tx) Delivery(command, parcel string) (*record.Record, error) {
	if seq := tx.parseSeq(tx.get(key(tableDeliveries, command, parcel))); seq != 0 {
		return tx.Record(seq)
	}
	return nil, nil
}

// Delivered reports whether a command has come before, in any parcel.
func (tx *Tx) Delivered(command string) (found bool) {
	tx.scan(key(tableDeliveries, command), func(string, []byte) bool {
		found = true
		return false
	})
	return found
}
