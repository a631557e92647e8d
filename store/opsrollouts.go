package store

import (
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
)

const (
	tableOpsRollouts = "opsrollout"         // namespace, name of its key
	tableFollowers   = "opsrollout-follows" // namespace, cluster; namespace and name of an OpsRollout's key
	tableUnwell      = "opsrollout-unwell"  // namespace and name of an OpsRollout's key, index of a target
)

// OpsRolloutRow indexes the OpsRollouts that have had one name. It outlives them.
type OpsRolloutRow struct {
	Key record.Key
	// Request is the latest record that holds a manifest.
	Request uint64
	// Targets is the decision that fixed those of the latest one. It follows the first Followed of them.
	Targets  uint64 `json:",omitempty"`
	Followed int    `json:",omitempty"`
	// Scope holds the namespaces that any of them has named, with "" for all, and Created is when the first was made.
	Scope   []string
	Created time.Time
}

// OpsRollout returns the row under a key.
func (tx *Tx) OpsRollout(k record.Key) (OpsRolloutRow, bool) {
	return getRow[OpsRolloutRow](tx, key(tableOpsRollouts, k.Namespace, k.Name))
}

// PutOpsRollout replaces a row.
func (tx *Tx) PutOpsRollout(row OpsRolloutRow) {
	tx.setRow(key(tableOpsRollouts, row.Key.Namespace, row.Key.Name), row)
	tx.setRow(key(tableClusters, row.Key.Namespace, row.Key.Name), row.Key)
}

// OpsRollouts returns the rows of one namespace, or of all if it is empty.
func (tx *Tx) OpsRollouts(namespace string) []OpsRolloutRow {
	all := rows[OpsRolloutRow](tx, namespacePrefix(tableOpsRollouts, namespace))
	return slices.DeleteFunc(all, func(row OpsRolloutRow) bool { return tx.hidesCluster(row.Key) })
}

// Targets returns those that a row's OpsRollout has fixed. They must not be changed.
func (tx *Tx) Targets(row OpsRolloutRow) []record.FixedTarget {
	if row.Targets == 0 {
		return nil
	}
	if d := tx.linked(row.Targets).Decision; d != nil {
		return d.Targets
	}
	return nil
}

// hidesOpsRollout reports whether a key is of an OpsRollout that may tell of a namespace which the reader must not see.
func (tx *Tx) hidesOpsRollout(k record.Key) bool {
	if tx.created == nil || !k.IsOpsRollout() {
		return false
	}
	row, found := tx.OpsRollout(k)
	closed := func(namespace string) bool {
		return namespace != k.Namespace && (namespace == "" || tx.predates(namespace, row.Created))
	}
	return !found || slices.ContainsFunc(row.Scope, closed)
}

// A Follower is an OpsRollout whose turn for a Cluster has come, and which has not ended.
type Follower struct {
	OpsRollout record.Key
	Index      int
}

func followerKey(cluster record.Key, f Follower) string {
	return key(tableFollowers, cluster.Namespace, cluster.Name, f.OpsRollout.Namespace, f.OpsRollout.Name)
}

// Followers returns those of a Cluster.
func (tx *Tx) Followers(cluster record.Key) []Follower {
	return rows[Follower](tx, key(tableFollowers, cluster.Namespace, cluster.Name))
}

// PutFollower adds one.
func (tx *Tx) PutFollower(cluster record.Key, f Follower) { tx.setRow(followerKey(cluster, f), f) }

// DropFollower removes one.
func (tx *Tx) DropFollower(cluster record.Key, f Follower) {
	tx.delete(followerKey(cluster, f))
	tx.PutUnwell(f, false)
}

// PutUnwell says whether the Cluster that f follows is unwell. So a view need not hold all that an OpsRollout has updated.
func (tx *Tx) PutUnwell(f Follower, is bool) {
	entry := key(tableUnwell, f.OpsRollout.Namespace, f.OpsRollout.Name, seqPart(uint64(f.Index)))
	switch was := tx.get(entry) != nil; {
	case is && !was:
		tx.setRow(entry, f.Index)
	case was && !is:
		tx.delete(entry)
	}
}
