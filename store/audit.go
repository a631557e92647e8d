package store

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

const (
	tableAudit        = "audit"         // seq
	tableAuditIndex   = "audit-index"   // field, value, position
	tableAuditMarks   = "audit-mark"    // what, which
	tableAuditCluster = "audit-cluster" // namespace, cluster
	tableWatchLists   = "watch-list"    // seq
)

// AuditKind says what an entry of the audit trail tells of.
type AuditKind string

// The kinds of entry.
const (
	AuditOp             AuditKind = "Op"
	AuditClusterCreated AuditKind = "ClusterCreated"
	// AuditClusterFound is a Cluster that had been edited before it was first seen.
	AuditClusterFound   AuditKind = "ClusterFound"
	AuditClusterEdited  AuditKind = "ClusterEdited"
	AuditDefaulted      AuditKind = "ClusterDefaulted"
	AuditClusterDeleted AuditKind = "ClusterDeleted"
	AuditClaimDeleted   AuditKind = "ClaimDeleted"
	AuditOpEdited       AuditKind = "OpEdited"
	AuditOpDeleted      AuditKind = "OpDeleted"
	// AuditPodReplaced is a pod that its controller is known to have deleted. Any other is deleted or evicted.
	AuditPodReplaced      AuditKind = "PodReplaced"
	AuditPodDeleted       AuditKind = "PodDeleted"
	AuditPodEvicted       AuditKind = "PodEvicted"
	AuditParameterCreated AuditKind = "ParameterCreated"
	AuditParameterEdited  AuditKind = "ParameterEdited"
	AuditBackupCreated    AuditKind = "BackupCreated"
	AuditBackupEdited     AuditKind = "BackupEdited"
	AuditBackupDeleted    AuditKind = "BackupDeleted"
	// AuditConfigured is a change of the approval, window or soak that a Cluster requires.
	AuditConfigured AuditKind = "ClusterConfigured"
	// A definition's edit and its deletion are in no namespace. AuditDefinitionTaken is their reaching one Cluster.
	AuditDefinitionEdited  AuditKind = "DefinitionEdited"
	AuditDefinitionDeleted AuditKind = "DefinitionDeleted"
	AuditDefinitionTaken   AuditKind = "DefinitionTaken"
	AuditUnwatched         AuditKind = "Unwatched"
	// AuditCommandRefused is a command from the hub that did not run. One that did is listed as its op.
	AuditCommandRefused AuditKind = "CommandRefused"
)

// AuditKinds lists those that a user can ask for.
var AuditKinds = []AuditKind{
	AuditOp, AuditOpEdited, AuditOpDeleted, AuditClusterCreated, AuditClusterFound, AuditClusterEdited, AuditDefaulted, AuditConfigured,
	AuditClusterDeleted, AuditClaimDeleted, AuditPodDeleted, AuditPodEvicted, AuditPodReplaced, AuditParameterCreated,
	AuditParameterEdited, AuditBackupCreated, AuditBackupEdited, AuditBackupDeleted, AuditDefinitionEdited, AuditDefinitionDeleted,
	AuditDefinitionTaken, AuditCommandRefused,
}

// AuditRow is one entry of the audit trail. It points at records, and is named by its first.
type AuditRow struct {
	Seq  uint64
	Kind AuditKind
	// Time never changes, and counts whole seconds.
	Time      time.Time
	Cluster   record.Key     `json:",omitzero"`
	Name      string         `json:",omitempty"`
	UID       string         `json:",omitempty"`
	Actor     record.Actor   `json:",omitzero"`
	ChangeRef string         `json:",omitempty"`
	Type      opsv1.OpsType  `json:",omitempty"`
	Phase     opsv1.OpsPhase `json:",omitempty"`

	// Before is the record of the version that an edit replaced. Skipped counts the generations between that were not seen.
	Before  uint64 `json:",omitempty"`
	Skipped int64  `json:",omitempty"`
	// Op is the entry of the op that made an edit or deleted a claim. Edits are an op's edits of its Cluster.
	Op    uint64   `json:",omitempty"`
	Edits []uint64 `json:",omitempty"`
	// Reverts are the edits of which this one put a field back, and RevertedBy is the inverse.
	Reverts    []uint64 `json:",omitempty"`
	RevertedBy []uint64 `json:",omitempty"`
	// Request is the record of an op's latest spec, and Commands are those that followed its submission.
	Request  uint64   `json:",omitempty"`
	Commands []uint64 `json:",omitempty"`
}

// id is the entry's Seq, except that a deletion or a change of controls can share its record with an edit.
func (r AuditRow) id() uint64 {
	if r.Kind == AuditClusterDeleted {
		return r.Seq | 1<<62
	}
	if r.Kind == AuditConfigured {
		return r.Seq | 1<<61
	}
	return r.Seq
}

// Position orders the trail by time, and then by record. It is a string of digits.
type Position string

// PositionAt returns a position above every entry before t, and below all others.
func PositionAt(t time.Time) Position {
	seconds := t.Add(time.Second - time.Nanosecond).Unix()
	return Position(fmt.Sprintf("%012d", max(seconds, 0)))
}

// PositionEnd lies above every entry.
const PositionEnd Position = "999999999999"

// Above returns a position above p, and below every later entry.
func (p Position) Above() Position { return p + "0" }

// Position returns the entry's place in the trail.
func (r AuditRow) Position() Position { return PositionAt(r.Time) + Position(seqPart(r.id())) }

// IndexEntry is a value of an indexed field.
type IndexEntry struct{ Field, Value string }

// The indexed fields. Types and phases are indexed in lower case.
const (
	// FieldListed has the empty value in every entry that is listed by itself, except an unwatched interval.
	FieldListed    = "listed"
	FieldUnwatched = "unwatched"
	FieldActor     = "actor"
	FieldType      = "type"
	FieldNamespace = "namespace"
	FieldCluster   = "cluster"
	FieldPhase     = "phase"
)

func (r AuditRow) terms() []IndexEntry {
	switch {
	case r.Kind == AuditUnwatched:
		return []IndexEntry{{FieldUnwatched, ""}}
	// An op's own edit is shown with the op.
	case r.Seq == 0, r.Kind == AuditClusterEdited && r.Op != 0:
		return nil
	}
	terms := []IndexEntry{{FieldListed, ""}, {FieldActor, r.Actor.Name}, {FieldNamespace, r.Cluster.Namespace}, {FieldCluster, r.Cluster.Name},
		{FieldType, strings.ToLower(string(r.Kind))}}
	if r.Kind == AuditOp {
		terms = append(terms, IndexEntry{FieldType, strings.ToLower(string(r.Type))}, IndexEntry{FieldPhase, strings.ToLower(string(r.Phase))})
	}
	return terms
}

// Audit returns the entry that a link or an index names.
func (tx *Tx) Audit(seq uint64) (AuditRow, bool) {
	return getRow[AuditRow](tx, key(tableAudit, seqPart(seq)))
}

// PutAudit stores an entry, and keeps the indexes true.
func (tx *Tx) PutAudit(row AuditRow) {
	old, _ := tx.Audit(row.id())
	was, now := old.terms(), row.terms()
	for _, t := range was {
		if !slices.Contains(now, t) {
			tx.delete(key(tableAuditIndex, t.Field, t.Value, string(old.Position())))
		}
	}
	for _, t := range now {
		if !slices.Contains(was, t) {
			tx.setSeq(key(tableAuditIndex, t.Field, t.Value, string(row.Position())), row.id())
		}
	}
	tx.setRow(key(tableAudit, seqPart(row.id())), row)
}

// AuditBelow returns the last entry with a term that lies below a position, or 0.
func (tx *Tx) AuditBelow(t IndexEntry, below Position) (seq uint64, at Position) {
	prefix := key(tableAuditIndex, t.Field, t.Value)
	return tx.seekAudit(prefix, prefix+string(below), true)
}

// AuditFrom returns the first entry with a term that does not lie below a position, or 0.
func (tx *Tx) AuditFrom(t IndexEntry, from Position) (seq uint64, at Position) {
	prefix := key(tableAuditIndex, t.Field, t.Value)
	return tx.seekAudit(prefix+string(from), prefixEnd(prefix), false)
}

func (tx *Tx) seekAudit(low, high string, reverse bool) (seq uint64, at Position) {
	for key, value := range tx.between(low, high, reverse) {
		return tx.parseSeq(value), Position(lastPart(key))
	}
	return 0, ""
}

// AuditMark returns the entry that the fold noted under a name, or 0.
func (tx *Tx) AuditMark(what, which string) uint64 {
	return tx.getSeq(key(tableAuditMarks, what, which))
}

// PutAuditMark notes an entry under a name.
func (tx *Tx) PutAuditMark(what, which string, seq uint64) {
	tx.setSeq(key(tableAuditMarks, what, which), seq)
}

// MarkGeneration is what an op that another controller runs is noted under, with the GenerationName that its status gives.
const MarkGeneration = "generation"

// GenerationName names one version of a Cluster's spec.
func GenerationName(clusterUID string, generation int64) string {
	return clusterUID + "/" + strconv.FormatInt(generation, 10)
}

// OpOfGeneration returns the entry of the first op of another controller whose status names a Cluster's generation.
func (tx *Tx) OpOfGeneration(cluster *record.Object) (AuditRow, bool) {
	return tx.Audit(tx.AuditMark(MarkGeneration, GenerationName(cluster.UID, cluster.Generation)))
}

// AuditedCluster is what the fold needs to tell a Cluster's next edit.
type AuditedCluster struct {
	UID string
	// Seq is the latest record with the Cluster's manifest.
	Seq       uint64
	Deleted   bool   `json:",omitempty"`
	ChangeRef string `json:",omitempty"`
	// Fields holds the latest change of each field of the spec.
	Fields map[string]FieldEdit `json:",omitempty"`
}

// FieldEdit is the entry that changed a field, and the value that it replaced.
type FieldEdit struct {
	Entry uint64
	From  string `json:",omitempty"`
}

// AuditedCluster returns the zero value for a Cluster that was never seen.
func (tx *Tx) AuditedCluster(cluster record.Key) AuditedCluster {
	c, _ := getRow[AuditedCluster](tx, key(tableAuditCluster, cluster.Namespace, cluster.Name))
	return c
}

// PutAuditedCluster replaces it.
func (tx *Tx) PutAuditedCluster(cluster record.Key, c AuditedCluster) {
	tx.setRow(key(tableAuditCluster, cluster.Namespace, cluster.Name), c)
}

// WatchLists returns, in order, the epochs that changed which namespaces are watched.
func (tx *Tx) WatchLists() []*record.Record {
	return slices.Collect(tx.Records(tx.seqs(key(tableWatchLists))))
}

// PutWatchList adds one.
func (tx *Tx) PutWatchList(epoch uint64) { tx.setSeq(key(tableWatchLists, seqPart(epoch)), epoch) }
