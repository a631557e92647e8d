package explain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/store/view"
)

// notable is how long a routine wait must last to get a line in the story.
const notable = 30 * time.Second

func knownReason(reason string) bool {
	return slices.ContainsFunc(diagnose.Rules, func(r diagnose.Rule) bool { return string(r.Reason) == reason })
}

func (t *timelineBuilder) decision(r *record.Record) error {
	d := r.Decision
	t.add(Entry{Kind: EntryDecision, Minor: true,
		Text: fmt.Sprintf("decided from %s: %s", Count(len(d.Basis.All()), "record"), Count(len(d.Steps), "step"))})
	for _, taken := range d.Took {
		text, changes := DefinitionEdit(t.tx, taken)
		t.add(Entry{Kind: EntryChange, Object: taken.String(), Text: "the Cluster takes " + text, Changes: changes})
	}
	if d.Cluster.IsOpsRollout() {
		t.opsRollout(d)
	} else {
		t.clusterWaits(d)
	}
	for i := range d.Ops {
		if err := t.opState(r, new(wait.WordedState(d.Ops[i]))); err != nil {
			return err
		}
	}
	for _, s := range d.Steps {
		// What a patch or an edit did shows as a change of the object.
		quiet := slices.Contains([]record.Verb{record.VerbStatus, record.VerbPatch, record.VerbEdit, record.VerbRead}, s.Verb) ||
			s.Target.Kind == record.KindEvent || s.Review != nil
		t.add(Entry{Kind: EntryStep, Object: s.Target.String(), Text: Join(": ", stepVerb(s), s.Why),
			Minor: quiet || t.failing[stepKey(s)]})
	}
	return nil
}

// stepVerb is stepName for a line that names the target anyway.
func stepVerb(s record.Step) string {
	switch {
	case s.Action != nil:
		return stepName(s)
	case s.Verb == record.VerbStatus:
		return "status write"
	}
	return string(s.Verb)
}

func stepKey(s record.Step) string { return stepName(s) + " " + s.UID }

func (t *timelineBuilder) opState(r *record.Record, state *record.OpState) error {
	before, decidedIn, err := stateBefore(t.tx, r, state.UID)
	if err != nil {
		return err
	}
	before = cmp.Or(before, &record.OpState{})
	now, object, ours := r.Decision.Now, "OpsRequest/"+state.Name, t.concerns(state.UID)
	if ours && len(before.Waits) > 0 {
		span, err := t.span(decidedIn, before, now)
		if err != nil {
			return err
		}
		t.page.addSpan(span)
	}
	for _, w := range missingFrom(state.Waits, before.Waits) {
		lasted := now.Sub(w.Since)
		routine := diagnose.RuleOf(w.Reason).Routine
		brief := routine && lasted < notable
		e := Entry{Kind: EntryWaitOver, Object: w.Object, Minor: !ours || brief}
		e.Text = fmt.Sprintf("%s is over after %s", diagnose.Booked(w, now), Duration(lasted))
		switch {
		case w.Reason == record.ReasonQueued:
			e.Object, e.Text = object, fmt.Sprintf("was queued behind %s for %s", w.Object, Duration(lasted))
		case state.Status.Phase.Final() && state.Status.Phase != "Succeed":
			e.Text = fmt.Sprintf("%s still stood after %s", w.Reason, Duration(lasted))
		case routine:
			// Its start had no line.
			e.Text += " (" + wait.Worded(w).Detail + ")"
		}
		t.add(e)
	}
	if was, is := before.Status, state.Status; was.Phase != is.Phase || progress(was) != progress(is) {
		e := Entry{Kind: EntryPhase, Object: object, Text: Join(" ", string(is.Phase), progress(is))}
		notBegun := is.Phase == "" || is.Phase == "Pending" || is.Phase == "Creating"
		e.Minor = !is.Phase.Final() && (notBegun || was.Phase == is.Phase)
		if reason, message := Cause(is); is.Phase.Final() && is.Phase != "Succeed" {
			e.Text = Join(": ", e.Text, cmp.Or(message, reason))
		}
		// An op that is found finished ended when it says.
		if at := is.CompletionTimestamp; at != nil && is.Phase.Final() && now.Sub(at.Time) > 2*time.Second {
			e.Text, e.Minor = fmt.Sprintf("%s (since %s)", e.Text, Stamp(at.Time)), !ours
		}
		t.add(e)
	}
	for _, w := range missingFrom(before.Waits, state.Waits) {
		// A routine wait that the op is still in is how the story ends.
		op, _ := t.tx.Op(t.page.Cluster, state.UID)
		mayEndSoon := t.page.NowSource == NowEngine && t.page.Now.Sub(w.Since) < notable
		current := op.State == r.Seq && !mayEndSoon
		quiet := diagnose.RuleOf(w.Reason).Routine && !current
		e := Entry{Kind: EntryWait, Object: w.Object, Text: fmt.Sprintf("waits, %s: %s", w.Reason, Readable(w.Detail)),
			Minor: !ours || quiet}
		if w.Reason == record.ReasonQueued {
			e.Object, e.Text = object, fmt.Sprintf("waits, Queued behind %s: %s", w.Object, w.Detail)
		} else if t.op == nil || !ours {
			e.Text = state.Name + " " + e.Text
		}
		t.add(e)
	}
	return nil
}

// missingFrom returns those of waits that are not among others.
func missingFrom(others, waits []record.Wait) []record.Wait {
	return slices.DeleteFunc(slices.Clone(waits), func(w record.Wait) bool { return slices.ContainsFunc(others, w.Same) })
}

func (t *timelineBuilder) stepOf(o *record.Outcome) (record.Step, error) {
	r, err := t.tx.Record(o.Decision)
	if err != nil {
		return record.Step{}, err
	}
	if r.Decision == nil || o.Step < 0 || o.Step >= len(r.Decision.Steps) {
		return record.Step{}, fmt.Errorf("an outcome names step %d of record %d, which has no such step", o.Step, o.Decision)
	}
	return r.Decision.Steps[o.Step], nil
}

func (t *timelineBuilder) outcome(o *record.Outcome) error {
	s, err := t.stepOf(o)
	if err != nil {
		return err
	}
	key := stepKey(s)
	e := Entry{Kind: EntryOutcome, Object: s.Target.String(), Text: stepVerb(s) + " succeeded", Minor: !t.failing[key]}
	if f := o.Failure; f != nil {
		e.Kind, e.Text = EntryFailure, Join(": ", fmt.Sprintf("%s failed (%s)", stepVerb(s), f.Class), f.Message)
		e.Minor, e.Fold = f.Class == record.FailureStale, foldKey(key, e.Text)
	}
	t.noteResult(s, o.Failure)
	t.add(e)
	if o.Object != nil && o.Object.Event == nil {
		createsOrDeletes := s.Verb == record.VerbCreate || s.Verb == record.VerbDelete
		t.object(o.Object, o.Failure == nil && createsOrDeletes)
	}
	return nil
}

// noteResult keeps track of failing steps. A lost race is not a failure worth telling.
func (t *timelineBuilder) noteResult(s record.Step, failure *record.Failure) {
	if failure == nil {
		delete(t.failing, stepKey(s))
	} else if failure.Class != record.FailureStale {
		t.failing[stepKey(s)] = true
	}
}

func (t *timelineBuilder) recallFailures(v *view.View) {
	for _, attempt := range v.Memory.Attempts {
		if attempt.Failure == nil {
			continue
		}
		// A bundle need not hold the first failure; the retry is then told as a first try.
		if r, err := t.tx.Record(attempt.Outcome); err == nil && r.Outcome != nil {
			if s, err := t.stepOf(r.Outcome); err == nil {
				t.noteResult(s, attempt.Failure)
			}
		}
	}
	for _, result := range v.Results {
		if result.Outcome != nil {
			t.noteResult(result.Step, result.Outcome.Failure)
		}
	}
}
