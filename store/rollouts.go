package store

import (
	"slices"
	"strconv"

	"github.com/opslog/opslog/events/record"
)

const (
	tablePlaces     = "place"       // namespace, cluster
	tableLine       = "line"        // kind and name of a definition, ticket
	tableLineFailed = "line-failed" // the same, of Clusters that have failed
	tableProven     = "proven"      // kind, name
)

// Place is a Cluster's place in the lines of those that take a change to a definition.
//
// All lines are in the order of the log. So two Clusters that are planned side by side
// never both see themselves first, and none waits for another that waits for it.
type Place struct {
	Cluster record.Key
	// Ticket is the decision with which it joined.
	Ticket      uint64
	Definitions []record.Ref
	Failed      bool `json:",omitempty"`
}

// Place returns a Cluster's place, or the zero Place.
func (tx *Tx) Place(cluster record.Key) Place {
	p, _ := getRow[Place](tx, key(tablePlaces, cluster.Namespace, cluster.Name))
	return p
}

// PutPlace replaces the place old. One without Definitions is in no line.
func (tx *Tx) PutPlace(old, place Place) {
	for _, ref := range old.Definitions {
		tx.delete(lineKey(tableLine, ref) + key(seqPart(old.Ticket)))
		tx.delete(lineKey(tableLineFailed, ref) + key(seqPart(old.Ticket)))
	}
	for _, ref := range place.Definitions {
		tx.setRow(lineKey(tableLine, ref)+key(seqPart(place.Ticket)), place.Cluster)
		if place.Failed {
			tx.setRow(lineKey(tableLineFailed, ref)+key(seqPart(place.Ticket)), place.Cluster)
		}
	}
	if primary := key(tablePlaces, place.Cluster.Namespace, place.Cluster.Name); len(place.Definitions) == 0 {
		tx.delete(primary)
	} else {
		tx.setRow(primary, place)
	}
}

// Places returns the place of every Cluster that has one.
func (tx *Tx) Places() []Place { return rows[Place](tx, key(tablePlaces)) }

func lineKey(table string, ref record.Ref) string { return key(table, string(ref.Kind), ref.Name) }

// InLine returns the first Clusters in a definition's line, at most limit of them.
func (tx *Tx) InLine(ref record.Ref, limit int) []record.Key {
	return tx.firstKeys(lineKey(tableLine, ref), limit)
}

func (tx *Tx) firstKeys(prefix string, limit int) (clusters []record.Key) {
	for _, value := range tx.scan(prefix) {
		if clusters = append(clusters, parseRow[record.Key](tx, value)); len(clusters) >= limit {
			break
		}
	}
	return clusters
}

// PutProven notes that a Cluster has taken a change well.
func (tx *Tx) PutProven(c record.DefinitionChange) {
	tx.setRow(lineKey(tableProven, c.Ref), versionOf(c))
}

func versionOf(c record.DefinitionChange) string {
	return c.UID + "/" + strconv.FormatInt(c.Generation, 10)
}

// line sums up the lines in which a Cluster waits.
func (tx *Tx) line(cluster record.Key, changes []record.DefinitionChange) *record.Line {
	line := &record.Line{Proven: true}
	for _, c := range changes {
		ahead := slices.Index(tx.InLine(c.Ref, record.RolloutWidth), cluster)
		if ahead < 0 {
			ahead = record.RolloutWidth
		}
		proven, _ := getRow[string](tx, lineKey(tableProven, c.Ref))
		line.Ahead, line.Proven = max(line.Ahead, ahead), line.Proven && proven == versionOf(c)
		for _, failed := range tx.firstKeys(lineKey(tableLineFailed, c.Ref), 1) {
			if line.Stopped = true; failed.Namespace == cluster.Namespace {
				line.Failed = failed.Name
			}
		}
	}
	return line
}

// addFormer adds the definitions that the Cluster last ran with, unless they are the current ones.
func (l *loader) addFormer(cluster record.Key) {
	previous := l.tx.LastDecision(cluster)
	if previous.Memory.ClusterUID == "" {
		return
	}
	former, rollout := previous.Basis.Objects, previous.Memory.Rollout
	if rollout != nil && len(rollout.Kept) > 0 {
		former = rollout.Kept
	}
	if former = l.definitionsAmong(former); !slices.Equal(former, l.definitionsAmong(l.basis.Objects)) {
		l.basis.Former = former
	}
	if rollout.Is(record.RolloutWaiting) {
		l.basis.Line = l.tx.line(cluster, rollout.Changes)
	}
}

func (l *loader) definitionsAmong(seqs []uint64) (definitions []uint64) {
	for _, seq := range seqs {
		// An excerpt need not hold all that its oldest decision was made of.
		if r, err := l.tx.Record(seq); err == nil && r.Object() != nil && r.Object().Kind.Definition() {
			definitions = append(definitions, seq)
		}
	}
	slices.Sort(definitions)
	return slices.Compact(definitions)
}
