package store

import (
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

// OpRow indexes one op. It outlives the OpsRequest and the Cluster.
type OpRow struct {
	Cluster record.Key
	UID     string
	Name    string
	Type    opsv1.OpsType
	Created time.Time
	// Phase is that of the latest decision, and empty before the first.
	Phase opsv1.OpsPhase `json:",omitempty"`

	// First is the op's first record and Last the decision that ended it, or 0.
	First uint64
	Last  uint64 `json:",omitempty"`
	// Object is the latest record of the OpsRequest, Request the latest that
	// holds its manifest, and State the latest decision that changed the op.
	Object  uint64
	Request uint64
	State   uint64 `json:",omitempty"`
	Gone    bool   `json:",omitempty"`
	// Open keeps the op in its Cluster's view: it is unfinished, or has something left to tidy.
	Open bool `json:",omitempty"`
	// Depends says that the op names others that must succeed first.
	Depends bool `json:",omitempty"`
}

// Op returns an op by its Cluster and UID.
func (tx *Tx) Op(cluster record.Key, uid string) (OpRow, bool) {
	return tx.shownOp(key(tableOps, cluster.Namespace, cluster.Name, uid))
}

func (tx *Tx) shownOp(primary string) (OpRow, bool) {
	if row, found := getRow[OpRow](tx, primary); found && !tx.hidesOp(row) {
		return row, true
	}
	return OpRow{}, false
}

// PutOp replaces the row old, which may be zero.
func (tx *Tx) PutOp(old, row OpRow) {
	primary := key(tableOps, row.Cluster.Namespace, row.Cluster.Name, row.UID)
	tx.setRow(primary, row)
	if old.UID == "" {
		tx.check(tx.table.Set(key(tableOpNames, row.Cluster.Namespace, row.Name, seqPart(row.First)), []byte(primary)))
	}
	index := func(table string, was, is bool) {
		tx.index(key(table, row.Cluster.Namespace, row.Cluster.Name, row.UID), primary, was, is)
	}
	index(tableOpenOps, old.Open, row.Open)
	index(tableOngoing, old.unfinished(), row.unfinished())
	index(tableAwaiting, old.unfinished() && old.Depends, row.unfinished() && row.Depends)
}

func (r OpRow) unfinished() bool { return r.UID != "" && !r.Phase.Final() }

// OpNamed returns the latest op that had a name.
func (tx *Tx) OpNamed(namespace, name string) (OpRow, bool) {
	prefix := key(tableOpNames, namespace, name)
	for _, primary := range tx.between(prefix, prefixEnd(prefix), true) {
		return tx.shownOp(string(primary))
	}
	return OpRow{}, false
}

// OpenOps returns the open ops of one namespace, or of all if it is empty.
func (tx *Tx) OpenOps(namespace string) []OpRow {
	return indexed[OpRow](tx, namespacePrefix(tableOpenOps, namespace))
}

func (tx *Tx) openOps(cluster record.Key) []OpRow {
	return indexed[OpRow](tx, key(tableOpenOps, cluster.Namespace, cluster.Name))
}

// UnfinishedOps returns the unfinished ops of one namespace, or of all if it is empty.
func (tx *Tx) UnfinishedOps(namespace string) []OpRow {
	return tx.shownOps(indexed[OpRow](tx, namespacePrefix(tableOngoing, namespace)))
}

// UnfinishedOpsOf returns those of one Cluster.
func (tx *Tx) UnfinishedOpsOf(cluster record.Key) []OpRow {
	return tx.shownOps(indexed[OpRow](tx, key(tableOngoing, cluster.Namespace, cluster.Name)))
}

// DependentOps returns the unfinished ops of a namespace that depend on others.
func (tx *Tx) DependentOps(namespace string) []OpRow {
	return indexed[OpRow](tx, key(tableAwaiting, namespace))
}

// ClusterOps returns every op that a Cluster ever had, by UID.
func (tx *Tx) ClusterOps(cluster record.Key) []OpRow {
	return tx.shownOps(rows[OpRow](tx, key(tableOps, cluster.Namespace, cluster.Name)))
}

// PutCommand makes r the latest command of its verb for its op.
func (tx *Tx) PutCommand(r *record.Record) {
	tx.setSeq(key(tableCommands, r.Command.Object.UID, string(r.Command.Verb)), r.Seq)
}

// LastCommand returns the sequence of the latest command with a verb for an op, or 0.
func (tx *Tx) LastCommand(opUID string, verb record.CommandVerb) uint64 {
	return tx.getSeq(key(tableCommands, opUID, string(verb)))
}

// PutDelivery makes r the latest word on its parcel.
func (tx *Tx) PutDelivery(r *record.Record) {
	tx.setSeq(key(tableDeliveries, r.Delivery.Command, r.Delivery.Parcel), r.Seq)
}

// Delivery returns the latest record about one sending of a command, or nil.
func (tx *Tx) Delivery(command, parcel string) (*record.Record, error) {
	if seq := tx.getSeq(key(tableDeliveries, command, parcel)); seq != 0 {
		return tx.Record(seq)
	}
	return nil, nil
}

// Delivered reports whether a command has come before, in any parcel.
func (tx *Tx) Delivered(command string) bool {
	for range tx.scan(key(tableDeliveries, command)) {
		return true
	}
	return false
}
