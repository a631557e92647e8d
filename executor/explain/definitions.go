package explain

import (
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/fields"
)

// DefinitionEdit says who changed a definition and when, and lists the fields.
func DefinitionEdit(tx *store.Tx, change record.DefinitionChange) (text string, changes []Change) {
	if change.To == 0 {
		return "its deletion", []Change{{Field: "gone", To: "true"}}
	}
	to, err := tx.Record(change.To)
	if err != nil {
		return "an edit that this excerpt does not hold", nil
	}
	var before *record.Object
	if from, err := tx.Record(change.From); err == nil {
		before = from.Object()
	}
	for _, c := range fields.SpecChanges(before, to.Object()) {
		changes = append(changes, Shown(c.Field, c.From, c.To))
	}
	if text = "the edit of " + to.Time.UTC().Format(time.RFC3339); to.Object().Writer != "" {
		text += " by " + manager(to.Object().Writer)
	}
	return text, changes
}

// rollout tells of the changes to definitions that a decision takes, or begins to wait for.
func (t *teller) rollout(d *record.Decision) {
	for _, taken := range d.Took {
		text, changes := DefinitionEdit(t.tx, taken)
		t.add(Entry{Kind: EntryChange, Object: taken.String(), Text: "the Cluster takes " + text, Changes: changes})
	}
	var before []record.Wait
	if previous, err := t.tx.Record(d.Basis.Previous); err == nil {
		before = previous.Decision.Memory.Waits
	}
	for _, w := range missingFrom(before, d.Memory.Waits) {
		if w.Reason == record.ReasonRolloutQueued || w.Reason == record.ReasonRolloutStopped {
			t.add(Entry{Kind: EntryWait, Object: w.Object, Text: "the Cluster waits, " + string(w.Reason) + ": " + wait.Worded(w).Detail, Minor: t.op != nil})
		}
	}
}
