package explain

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/view"
)

// A timelineBuilder turns records into entries. It starts from the view before the
// page, so the story is the same wherever the pages are cut.
type timelineBuilder struct {
	tx      *store.Tx
	page    *Timeline
	op      *store.OpRow
	verbose bool

	record *record.Record
	known  map[record.Ref]*record.Object
	// reports holds the latest report of a role by each pod.
	reports map[record.Ref]*record.Event
	// failing holds the steps whose last try failed.
	failing map[string]bool
}

func (t *timelineBuilder) tell(seqs []uint64) (err error) {
	if len(seqs) == 0 {
		return nil
	}
	if _, err := t.recall(seqs[0] - 1); err != nil {
		return err
	}
	for r := range t.tx.Records(seqs) {
		switch t.record = r; {
		case r.Epoch != nil:
			t.epoch(r.Epoch)
		case r.Decision != nil:
			err = t.decision(r)
		case r.Outcome != nil:
			err = t.outcome(r.Outcome)
		case r.Command != nil:
			t.command(r.Command)
		case r.Observation.Event != nil:
			t.event(r.Observation.Event)
		default:
			t.object(r.Observation, false)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// recall starts from the view after a record, and returns it.
func (t *timelineBuilder) recall(through uint64) (*view.View, error) {
	t.known, t.reports, t.failing = map[record.Ref]*record.Object{}, map[record.Ref]*record.Event{}, map[string]bool{}
	v, err := replay.ViewAfter(t.tx, t.page.Cluster, through)
	if err != nil {
		return nil, err
	}
	objects, err := replay.Objects(v, t.tx.Record)
	if err != nil {
		return nil, err
	}
	for _, o := range objects {
		t.known[o.Ref] = o
		if o.Event != nil && o.Event.Role != nil {
			t.reports[o.Event.About] = o.Event
		}
	}
	t.recallFailures(v)
	return v, nil
}

// concerns reports whether the timeline is about this op, as a Cluster's is about all.
func (t *timelineBuilder) concerns(uid string) bool { return t.op == nil || t.op.UID == uid }

func (t *timelineBuilder) add(e Entry) {
	e.Seq, e.Time = t.record.Seq, t.record.Time
	if t.verbose {
		e.Fold = ""
	} else if e.Minor {
		return
	}
	t.page.addEntry(e)
}

func foldKey(parts ...string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}

func (t *timelineBuilder) epoch(e *record.Epoch) {
	text := fmt.Sprintf("the engine started in %s mode", e.Mode)
	if !e.UnwatchedSince.IsZero() {
		text += fmt.Sprintf("; the last record before was %s earlier, and what happened since may be missing",
			Duration(t.record.Time.Sub(e.UnwatchedSince)))
	}
	t.add(Entry{Kind: EntryEpoch, Text: text})
}

func (t *timelineBuilder) command(c *record.Command) {
	if c.Object.Kind == record.KindCluster {
		t.object(c.Object, false) // The same write may have changed its spec.
	} else {
		t.advance(c.Object)
	}
	by := ""
	if c.Actor.Name != "" {
		if by = "by " + record.ManagerName(c.Actor.Name); !c.Actor.Verified {
			by += " (unverified)"
		}
	}
	if c.Verb == record.CommandSubmit {
		t.submitted(c.Object, by)
		return
	}
	t.add(Entry{Kind: EntryCommand, Object: c.Object.String(), Text: commandText(c, by)})
}

func (t *timelineBuilder) submitted(o *record.Object, by string) {
	op, _ := t.tx.Op(t.page.Cluster, o.UID)
	e := Entry{Kind: EntryCommand, Object: o.String(), Text: Join(" ", string(op.Type), "submitted", by)}
	if rollout := MadeBy(t.tx, o); rollout != "" {
		e.Text += " through the OpsRollout " + rollout
	}
	if undone := o.Annotations[apis.AnnotationUndoOf]; undone != "" {
		e.Text += " to undo " + undone
	}
	if late := t.record.Time.Sub(o.Created); !o.Created.IsZero() && late > time.Minute {
		e.Text += ", " + Duration(late) + " before it was recorded"
	}
	// In a story, the change to the Cluster's spec says the same, unless the op has not come that far.
	if ownAndUnsuccessful := t.op != nil && t.op.UID == o.UID && op.Phase != "Succeed"; t.verbose || ownAndUnsuccessful {
		e.Changes = slices.DeleteFunc(under("spec.", allChanges(nil, o)), func(c Change) bool {
			defaultFlag, defaultTime := c.To == "false" && c.Field == "enqueueOnForce", c.To == "0" && strings.HasSuffix(c.Field, "Seconds")
			return c.Field == "type" || c.Field == "clusterName" || defaultFlag || defaultTime
		})
	}
	t.add(e)
}

// advance takes o as the latest version, as the fold does, and returns the one before.
func (t *timelineBuilder) advance(o *record.Object) (before *record.Object, later bool) {
	before = t.known[o.Ref]
	if before != nil && !projector.Supersedes(o, store.ObjectRow{UID: before.UID, ResourceVersion: before.ResourceVersion,
		Created: before.Created, Gone: before.Gone, Unversioned: before.Gone && before.ResourceVersion == ""}) {
		return before, false
	}
	t.known[o.Ref] = o
	replaced := before != nil && before.UID != o.UID && !o.Gone
	wasGone := before != nil && before.Gone
	if replaced || wasGone {
		before = nil
	}
	return before, true
}

// object tells of a new version. One that our own step made, or returned, is told by the step.
func (t *timelineBuilder) object(o *record.Object, told bool) {
	e := Entry{Kind: EntryChange, Object: o.String(), Minor: true}
	before, later := t.advance(o)
	if !later {
		e.Kind, e.Text = EntryIgnored, "a version no later than the one known: ignored"
		t.add(e)
		return
	}
	if o.Kind == record.KindOpsRequest {
		if op, _ := t.tx.Op(t.page.Cluster, o.UID); op.First == o.Seq {
			t.submitted(o, "")
			return
		}
	}
	e.Text, e.Changes = news(before, o)
	e.Minor = e.Text == "" || told || t.expected(before, o)
	if e.Text == "" && t.verbose {
		e.Text = cmp.Or(summary(o), "seen")
	}
	if t.verbose && before != nil && !o.Gone {
		e.Changes = allChanges(before, o)
	}
	t.add(e)
}

// expected reports whether o shows a step of the latest decision. Informers often beat the outcome.
func (t *timelineBuilder) expected(before, o *record.Object) bool {
	verb := record.VerbCreate
	if o.Gone || o.Terminating() {
		verb = record.VerbDelete
	} else if before != nil {
		return false
	}
	for r := range t.tx.WalkBackwards(t.page.Cluster, o.Seq) {
		if r.Decision != nil {
			return slices.ContainsFunc(r.Decision.Steps, func(s record.Step) bool { return s.Verb == verb && s.Target == o.Ref })
		}
		if o.Seq-r.Seq >= 200 {
			break
		}
	}
	return false
}

func (t *timelineBuilder) event(event *record.Event) {
	e := Entry{Kind: EntryWarning, Object: event.About.String(), Text: eventText(event)}
	if event.Normal {
		e.Kind, e.Minor = EntryChange, true
		t.add(e)
		return
	}
	if event.Role == nil {
		e.Fold = foldKey(event.AboutUID, event.Reason, event.Message)
		// opslog's Warning on an op repeats a wait that the story has told.
		repeatsWait := event.About.Kind == record.KindOpsRequest && knownReason(event.Reason)
		e.Minor = repeatsWait || diagnose.Idle(event)
		if about := t.known[event.About]; about != nil && event.AboutUID != "" && about.UID != event.AboutUID {
			e.Text, e.Minor = e.Text+" (about another object of this name)", true
		}
		t.add(e)
		return
	}
	if why := t.outdated(event); why != "" {
		e.Kind, e.Text = EntryIgnored, e.Text+": ignored, "+why
	} else {
		e.Kind, e.Minor = EntryChange, true
		t.reports[event.About] = event
	}
	t.add(e)
}

// outdated says why a report of a role does not count, or nothing if it does.
func (t *timelineBuilder) outdated(report *record.Event) string {
	if pod := t.known[report.About]; pod != nil && pod.UID != report.AboutUID && report.Last.Before(pod.Created) {
		return "it is from the pod that had this name before"
	}
	if latest := t.reports[report.About]; latest != nil && latest.AboutUID == report.AboutUID && report.Last.Before(latest.Last) {
		return fmt.Sprintf("it is %s older than the report already applied", Duration(latest.Last.Sub(report.Last)))
	}
	return ""
}

var commandWords = map[record.CommandVerb]string{
	record.CommandPause: "pause asked for", record.CommandResume: "resumed",
	record.CommandApprove: "approval given", record.CommandRevoke: "approval withdrawn",
	record.CommandOverride: "override of window and soak set", record.CommandConfigure: "controls set",
	record.CommandSchedule: "start time set", record.CommandRelease: "released", record.CommandResumePast: "told to go past Clusters",
}

// commandText says what was asked. Whether it counted shows in the waits that follow.
func commandText(c *record.Command, by string) string {
	return Join(": ", Join(" ", cmp.Or(commandWords[c.Verb], string(c.Verb)+" asked for"), by), Setting(c))
}

// Setting returns what a command set, where its verb does not say it all.
func Setting(c *record.Command) string {
	switch c.Verb {
	case record.CommandOverride, record.CommandConfigure, record.CommandSchedule, record.CommandResumePast:
		return cmp.Or(c.Value, "(none)")
	case record.CommandAbort:
		return cmp.Or(c.Value, "(withdrawn)")
	}
	return ""
}
