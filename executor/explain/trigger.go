package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/fields"
	"github.com/opslog/opslog/store/view"
)

// Trigger is a change of a Cluster, and who made it.
type Trigger struct {
	// Text says all of it in one line.
	Text string `json:"text"`
	// Writer is a user or a field manager, and Op the op that made the change. Each is absent if it is not known.
	Writer string    `json:"writer,omitempty"`
	Op     string    `json:"op,omitempty"`
	OpUID  string    `json:"opUID,omitempty"`
	Time   time.Time `json:"time,omitzero"`
	Seq    uint64    `json:"seq"`

	// over is when the change was made or its op ended, and zero while that runs.
	over time.Time
	// gaveUp is the UID of an op that failed or was aborted, with nothing changed since. It need not be the op that made the change.
	gaveUp string
}

const (
	// aftermath is how long after a change trouble is still put down to it.
	aftermath = 10 * time.Minute
	// blindAftermath is the same where the time between was not watched, so that the trouble may be older than it looks.
	blindAftermath = 24 * time.Hour
	// clockSlack allows for times in whole seconds, and for an edit that is seen after what followed from it.
	clockSlack = 2 * time.Second
	// The search reads at most so many entries of the audit trail, and a line shows so many fields.
	triggerEntries = 200
	triggerFields  = 3
)

// trigger returns the change that set off a Cluster's trouble, or nil. That is the last before its root cause
// began, unless the Cluster had long been well by then. Later changes are attempts to mend it.
func trigger(tx *store.Tx, cluster *record.Object, began, unsettled time.Time) (*Trigger, error) {
	if cluster.Terminating() && !cluster.Deleting.After(began.Add(clockSlack)) {
		return &Trigger{Text: "its deletion was asked for at " + Stamp(cluster.Deleting), Time: cluster.Deleting, Seq: cluster.Seq}, nil
	}
	changes, err := changesBackTo(tx, cluster, began)
	changes = slices.DeleteFunc(changes, func(c *Trigger) bool { return c.longBefore(unsettled) })
	if len(changes) == 0 || err != nil {
		return nil, err
	}
	last := changes[0]
	if first := changes[len(changes)-1]; first.precedes(began) {
		first.gaveUp = last.gaveUp
		return first, nil
	}
	if last.gaveUp == "" {
		return nil, nil
	}
	last.Text += "; the trouble is older than that op"
	return last, nil
}

func (t *Trigger) precedes(began time.Time) bool { return !t.Time.After(began.Add(clockSlack)) }

func (t *Trigger) longBefore(unsettled time.Time) bool {
	return !t.over.IsZero() && t.over.Add(aftermath).Before(unsettled)
}

// changesBackTo returns a Cluster's changes, latest first, as far back as the last before a time.
func changesBackTo(tx *store.Tx, cluster *record.Object, began time.Time) (changes []*Trigger, err error) {
	term, below := store.IndexEntry{Field: store.FieldChangeOf, Value: cluster.Key().String()}, store.PositionEnd
	for range triggerEntries {
		var entry uint64
		if entry, below = tx.AuditBelow(term, below); entry == 0 {
			break
		}
		row, _ := tx.Audit(entry)
		if row.Time.Before(cluster.Created) {
			break
		}
		change, err := triggerOf(tx, row)
		if err != nil {
			return nil, err
		}
		if change == nil {
			continue
		}
		// An op that is listed before the Cluster was found may still be later than what that shows.
		if changes = append(changes, change); change.precedes(began) && row.Kind != store.AuditClusterFound {
			break
		}
	}
	slices.SortStableFunc(changes, func(a, b *Trigger) int { return b.Time.Compare(a.Time) })
	if i := slices.IndexFunc(changes, func(c *Trigger) bool { return c.precedes(began) }); i >= 0 {
		changes = changes[:i+1]
	}
	return changes, nil
}

// triggerOf returns nil for an entry that changed nothing that the pods follow.
func triggerOf(tx *store.Tx, row store.AuditRow) (*Trigger, error) {
	t := &Trigger{Writer: row.Actor.Name, Time: row.Time, Seq: row.Seq, over: row.Time}
	switch row.Kind {
	case store.AuditOp:
		return opTrigger(tx, row, t)
	case store.AuditClusterCreated:
		t.Text = "it was created" + when(row)
	case store.AuditClusterFound:
		return beforeFound(tx, row), nil
	case store.AuditClusterEdited:
		return editTrigger(tx, row, t)
	case store.AuditParameterCreated, store.AuditParameterEdited:
		t.Text = fmt.Sprintf("the Parameter %s was written%s", row.Name, when(row))
	case store.AuditDefinitionTaken:
		t.Text = fmt.Sprintf("it took a change of %s%s", row.Name, when(row))
	default:
		return nil, nil
	}
	return t, nil
}

// editTrigger passes over what a controller only filled in, and gives an edit whose writer is not known to the op that names it.
func editTrigger(tx *store.Tx, edit store.AuditRow, t *Trigger) (*Trigger, error) {
	edited := tx.ObjectAt(edit.Seq)
	before, err := tx.Record(edit.Before)
	if err == nil && !slices.ContainsFunc(fields.SpecChanges(before.Object(), edited), fields.Change.Chosen) {
		return nil, nil
	}
	if entry, named := tx.OpOfGeneration(edited); named && edit.Actor.Name == "" && entry.Type != opsv1.TypeSwitchover {
		if entry.Edits = []uint64{edit.Seq}; !entry.Time.After(edit.Time) {
			return triggerOf(tx, entry)
		}
	}
	t.Text = Join(": ", "it was edited"+when(edit), changed(tx, edit))
	return t, nil
}

func opTrigger(tx *store.Tx, entry store.AuditRow, t *Trigger) (*Trigger, error) {
	row, found := tx.Op(entry.Cluster, entry.UID)
	if !found {
		return nil, nil
	}
	state, _, err := stateOf(tx, row)
	if state == nil || state.Status.StartTimestamp == nil || row.Type == opsv1.TypeBackup {
		return nil, err
	}
	t.Op, t.OpUID, t.Time = row.Name, row.UID, state.Status.StartTimestamp.UTC()
	t.Text = fmt.Sprintf("the %s op %s was submitted%s", row.Type, row.Name, when(entry))
	if ended := state.Status.CompletionTimestamp; ended != nil && row.Phase.Final() {
		t.Text += fmt.Sprintf(", and ended %s at %s", row.Phase, Stamp(ended.Time))
		if t.over = ended.UTC(); row.Phase == opsv1.OpsFailed || row.Phase == opsv1.OpsAborted {
			t.gaveUp = row.UID
		}
	} else {
		t.over = time.Time{}
	}
	if len(entry.Edits) > 0 {
		edit, _ := tx.Audit(entry.Edits[0])
		t.Text = Join(": ", t.Text, changed(tx, edit))
	}
	return t, nil
}

// beforeFound returns what a Cluster shows of its last change before it was first seen, or nil.
func beforeFound(tx *store.Tx, found store.AuditRow) *Trigger {
	o := tx.ObjectAt(found.Seq)
	cluster := record.As[appsv1.Cluster](o)
	if cluster == nil {
		return nil
	}
	t := &Trigger{Seq: o.Seq, Time: o.Written, over: found.Time}
	// A controller writes what it resolves back into the spec, and makes the edits of ops.
	byController := o.WrittenByKubeBlocks() || o.Writer == view.Engine
	if !byController {
		t.Writer = record.ManagerName(o.Writer)
	}
	phase, edited := cluster.Status.Phase, o.Written.After(o.Created.Add(clockSlack))
	op, named := tx.OpOfGeneration(o)
	switch creating := phase == "" || phase == appsv1.ClusterCreating; {
	case creating && (byController || !edited):
		t.Text, t.Time = "it was created at "+Stamp(o.Created)+by(record.Actor{Name: t.Writer}), o.Created
		return t
	case t.Writer == "", o.WriterTied, named && op.Time.Before(o.Written):
		return nil
	case o.Written.IsZero():
		t.Text = "its spec was written" + by(record.Actor{Name: t.Writer}) + "; the evidence does not show when, or what changed"
		return t
	case o.Written.Add(blindAftermath).Before(found.Time):
		return nil
	}
	t.Text = "its spec was written at " + Stamp(o.Written) + by(record.Actor{Name: t.Writer}) + "; the evidence does not show what changed"
	return t
}

func when(row store.AuditRow) string { return " at " + Stamp(row.Time) + by(row.Actor) }

func by(actor record.Actor) string {
	switch {
	case actor.Name == "":
		return ""
	case actor.Verified:
		return " by " + actor.Name
	}
	return " by " + actor.Name + " (unverified)"
}

// changed lists the first few fields of an edit. An excerpt of a log may lack its versions.
func changed(tx *store.Tx, edit store.AuditRow) string {
	before, err := tx.Record(edit.Before)
	if err != nil {
		return ""
	}
	var lines []string
	changes := SpecChanges(before.Object(), tx.ObjectAt(edit.Seq))
	for _, c := range changes[:min(len(changes), triggerFields)] {
		lines = append(lines, fmt.Sprintf("%.200s", c))
	}
	if more := len(changes) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, ", ")
}
