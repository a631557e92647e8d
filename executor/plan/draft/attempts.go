package draft

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/store/view"
)

// A failed step is tried again after a quarter of the time for which it has
// been failing, within these bounds.
const (
	shortestRetry = 250 * time.Millisecond
	longestRetry  = time.Minute
)

// freeRetries is how often in a row a step may lose a race before that counts as a wait.
const freeRetries = 3

func attemptKey(s record.Step) string {
	if s.Action != nil {
		return s.Action.Name + " " + s.Action.Subject + " " + s.UID
	}
	key := string(s.Verb) + " " + s.Target.String() + " " + s.UID
	if custom := s.Custom(); custom != nil {
		return key + " " + s.Op + " " + custom.Key()
	}
	if s.Verb == record.VerbEdit || s.Verb == record.VerbRead {
		key += " " + s.Op
	}
	// An OpsRollout's steps reach other namespaces.
	if r := s.Review; r != nil {
		key += " " + r.Verb + " " + r.Namespace
	}
	if s.Verb == record.VerbRead && s.Target.Kind == record.KindCluster {
		key += " " + s.Target.Namespace
	}
	return key
}

func (d *Draft) absorb() {
	d.known, d.kept = map[string]record.Attempt{}, map[string]record.Attempt{}
	maps.Copy(d.known, d.View.Memory.Attempts)
	for _, r := range d.View.Results {
		key := attemptKey(r.Step)
		switch {
		case r.Outcome == nil:
		case r.Outcome.Failure != nil:
			d.known[key] = failedAgain(d.known[key], r.Outcome.Failure, r.Seq, r.Time)
		case r.Step.Action != nil:
			d.known[key] = record.Attempt{Since: r.Time, Last: r.Time, Outcome: r.Seq}
		default:
			delete(d.known, key)
		}
	}
	// Where an action is under way must outlast a decision that does not ask, or it would be started in another pod too.
	for key, a := range d.known {
		if a.Running && !d.Reached(a.Last.Add(2*longestRetry)) {
			d.kept[key] = a
		}
	}
}

func failedAgain(a record.Attempt, failure *record.Failure, outcome uint64, at time.Time) record.Attempt {
	if a.Failure == nil {
		a = record.Attempt{Since: at}
	}
	// An action that fails each time it is run stays a failure while it runs again.
	inProgress := failure.Class == record.FailureInProgress
	if inProgress && a.Failure != nil && a.Failure.Class == record.FailureRefused {
		failure = a.Failure
	}
	// A poll that got no answer says nothing of the action.
	a.Running = inProgress || a.Running && failure.Class != record.FailureRefused
	if a.Failure == nil || *a.Failure != *failure {
		a.Outcome = outcome
	}
	a.Failure, a.Last = failure, at
	a.Failures++
	return a
}

// Attempt returns what is remembered of a step, and keeps remembering it.
// Whatever no planner asks about is forgotten.
func (d *Draft) Attempt(s record.Step) (record.Attempt, bool) {
	key := attemptKey(s)
	a, found := d.known[key]
	if found {
		d.kept[key] = a
	}
	return a, found
}

// Refused returns why a step's last try was turned down, or nil if it was not.
func (d *Draft) Refused(s record.Step) *record.Failure {
	if a, _ := d.Attempt(s); a.Failure != nil && a.Failure.Class == record.FailureRefused {
		return a.Failure
	}
	return nil
}

// Succeeded reports whether the previous decision took this step, with success.
func (d *Draft) Succeeded(s record.Step) bool {
	key := attemptKey(s)
	return slices.ContainsFunc(d.View.Results, func(r view.Result) bool { return succeeded(r) && attemptKey(r.Step) == key })
}

func succeeded(r view.Result) bool { return r.Outcome != nil && r.Outcome.Failure == nil }

// Confirm reports whether the previous decision made all these live reads, with success. If not, it
// takes them all or none, so that one which keeps failing does not make the others spin.
func (d *Draft) Confirm(reads []record.Step) (confirmed bool, waits []record.Wait) {
	if !slices.ContainsFunc(reads, func(s record.Step) bool { return !d.Succeeded(s) }) {
		return true, nil
	}
	if i := slices.IndexFunc(reads, d.BackingOff); i >= 0 {
		reads = reads[i : i+1]
	}
	for _, s := range reads {
		waits = append(waits, d.Try(s)...)
	}
	return false, waits
}

// KeepAttempts forgets nothing, for a decision in which some planner did not run.
func (d *Draft) KeepAttempts() { maps.Copy(d.kept, d.known) }

// Attempts returns what the next decision should remember.
func (d *Draft) Attempts() map[string]record.Attempt { return d.kept }

// Try takes a step, unless it failed too recently. While it keeps failing,
// Try returns the wait that says so.
func (d *Draft) Try(s record.Step) []record.Wait {
	d.noticeFutile(s)
	if !d.BackingOff(s) && d.hasRoom(s) {
		d.Steps = append(d.Steps, s)
		d.Edited = d.Edited || s.Verb == record.VerbEdit
	}
	if a, _ := d.Attempt(s); failing(a) {
		return []record.Wait{d.failureWait(s, a)}
	}
	return nil
}

// Withdraw takes back steps that were tried in this decision. An edit stays, since others may be waiting for its outcome.
func (d *Draft) Withdraw(steps []record.Step) {
	withdrawn := map[string]bool{}
	for _, s := range steps {
		withdrawn[attemptKey(s)] = s.Verb != record.VerbEdit
	}
	d.Steps = slices.DeleteFunc(d.Steps, func(s record.Step) bool { return withdrawn[attemptKey(s)] })
}

// BackingOff reports whether a step failed too recently to be tried again.
func (d *Draft) BackingOff(s record.Step) bool {
	a, _ := d.Attempt(s)
	// The clock has been set back since, and might take a year to get there again.
	if a.Last.Sub(d.Now) > longestRetry {
		return false
	}
	pause := min(max(a.Last.Sub(a.Since)/4, shortestRetry), longestRetry)
	if s.Action != nil && !a.Running {
		pause = max(pause, s.Action.RetryInterval)
	}
	return failing(a) && !d.Reached(a.Last.Add(pause))
}

func failing(a record.Attempt) bool {
	if a.Failure == nil {
		return false
	}
	raced := a.Failure.Class == record.FailureStale || a.Failure.Class == record.FailureInterrupted
	return !raced || a.Failures > freeRetries
}

// noticeFutile counts a patch as failed if it has just succeeded and is needed
// again, as when a webhook or a CRD drops the field. Otherwise it would spin.
func (d *Draft) noticeFutile(s record.Step) {
	if s.Body == nil || s.Verb == record.VerbCreate {
		return
	}
	key := attemptKey(s)
	for _, r := range d.View.Results {
		if succeeded(r) && bytes.Equal(r.Step.Body, s.Body) && attemptKey(r.Step) == key {
			futile := &record.Failure{Class: record.FailureRefused, Message: "the write was accepted, but the object does not keep it"}
			d.known[key] = failedAgain(d.View.Memory.Attempts[key], futile, r.Seq, r.Time)
		}
	}
}

func (d *Draft) failureWait(s record.Step, a record.Attempt) record.Wait {
	if s.Action == nil {
		facts := Refuser(d.View, a.Failure.Message)
		facts["verb"], facts["why"], facts["error"] = string(s.Verb), s.Why, a.Failure.Message
		return wait.WriteRefused.OnName(s.Target, a.Since, facts, a.Outcome)
	}
	facts := wait.Facts{"action": s.Action.Name, "subject": s.Action.Subject}
	if a.Failure.Class == record.FailureInProgress {
		return wait.ActionUnderWay.OnName(s.Target, a.Since, facts, a.Outcome)
	}
	facts["error"] = a.Failure.Message
	if !strings.HasPrefix(s.Target.Name, s.Action.Subject) {
		facts["on"] = s.Target.Name
	}
	return wait.ActionFailed.OnName(s.Target, a.Since, facts, a.Outcome)
}

// maxStepBytes is the size of a decision's steps beyond which the rest are left to the next.
const maxStepBytes = 256 << 10

// hasRoom counts a step toward the size of the decision, unless that is full. The outcomes of the
// steps that were taken bring the next turn. Once one is left out so are all later ones, which may need it.
func (d *Draft) hasRoom(s record.Step) bool {
	// These are few or small, and the planners count on seeing what became of them.
	if s.Verb == record.VerbEdit || s.Verb == record.VerbStatus || s.Verb == record.VerbRead {
		return true
	}
	if d.stepBytes >= maxStepBytes {
		return false
	}
	body := s.Body
	s.Body = nil
	d.stepBytes += len(body) + len(JSON(s))
	return true
}
