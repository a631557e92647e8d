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
}

// Op returns an op by its Cluster and UID.
func (tx *Tx) Op(cluster record.Key, uid string) (OpRow, bool) {
	return getRow[OpRow](tx, key(tableOps, cluster.Namespace, cluster.Name, uid))
}

// PutOp stores an op's row.
func (tx *Tx) PutOp(row OpRow) {
	primary := key(tableOps, row.Cluster.Namespace, row.Cluster.Name, row.UID)
	tx.setRow(primary, row)
	tx.check(tx.table.set(key(tableOpNames, row.Cluster.Namespace, row.Name, seqPart(row.First)), []byte(primary)))
	open := key(tableOpenOps, row.Cluster.Namespace, row.Cluster.Name, row.UID)
	if row.Open {
		tx.setRow(open, row)
	} else {
		tx.delete(open)
	}
}

// OpNamed returns the latest op that had a name.
func (tx *Tx) OpNamed(namespace, name string) (row OpRow, found bool) {
	tx.scanBackwards(key(tableOpNames, namespace, name), func(_ string, primary []byte) bool {
		row, found = getRow[OpRow](tx, string(primary))
		return false
	})
	return row, found
}

// OpenOps returns the open ops of one namespace, or of all if it is empty.
func (tx *Tx) OpenOps(namespace string) []OpRow {
	return rows[OpRow](tx, namespacePrefix(tableOpenOps, namespace))
}

// ClusterOps returns every op that a Cluster ever had, by UID.
func (tx *Tx) ClusterOps(cluster record.Key) []OpRow {
	return rows[OpRow](tx, key(tableOps, cluster.Namespace, cluster.Name))
}

// PutCommand makes r the latest command of its verb for its op.
func (tx *Tx) PutCommand(r *record.Record) {
	tx.setSeq(key(tableCommands, r.Command.Object.UID, string(r.Command.Verb)), r.Seq)
}

// LastCommand returns the sequence of the latest command with a verb for an op, or 0.
func (tx *Tx) LastCommand(opUID string, verb record.CommandVerb) uint64 {
	return tx.parseSeq(tx.get(key(tableCommands, opUID, string(verb))))
}
