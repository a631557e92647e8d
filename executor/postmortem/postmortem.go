// Package postmortem tells afterwards what happened to a Cluster, or during an op. Its
// types are the JSON of the HTTP API and of -o json, so a list in them is never null.
// It is not a supported API.
package postmortem

import (
	"context"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store"
)

// Report is a post-mortem.
type Report struct {
	// Site is set only by a hub.
	Site    string     `json:"site,omitempty"`
	Cluster record.Key `json:"cluster"`
	// Op is absent in a Cluster's report.
	Op *explain.Op `json:"op,omitempty"`
	// Since and Until bound the period, and Period says why it is this one.
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until"`
	Period string    `json:"period"`
	// Ongoing says that the trouble, or the op, had not ended by Until.
	Ongoing bool `json:"ongoing"`
	// Snapshot says that the source has no history. Components then has no times.
	Snapshot bool     `json:"snapshot"`
	Changes  []Change `json:"changes"`
	// Trigger is the change that why names for what is wrong now, unless Changes has it.
	Trigger *explain.Trigger `json:"trigger,omitempty"`
	// Causes holds the main one first.
	Causes     []Cause     `json:"causes"`
	Moments    []Moment    `json:"moments"`
	Components []Component `json:"components"`
	Unwatched  []Gap       `json:"unwatched"`
	// First and Last are the Cluster's first and last records in the period, or 0.
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
	// Notes say what the report cannot know, or leaves out.
	Notes []string `json:"notes"`
	// Logs is set only if they were asked for.
	Logs *explain.Logs `json:"logs,omitempty"`
	explain.Clock
}

// Query says what to report on.
type Query struct {
	explain.Subject
	// Since and Until replace the ends of the default period.
	Since, Until time.Time
	// Snapshot says that the views hold only the last version of each object.
	Snapshot bool
	// WatchedUntil is when the views were last known to be current.
	WatchedUntil time.Time
	explain.Clock
}

// Write makes a report. It reads the records of its period, and a bounded number more to find that.
func Write(ctx context.Context, views *store.Store, q Query) (Report, error) {
	w := writer{Query: q, views: views, report: Report{
		Snapshot: q.Snapshot, Clock: q.Clock,
		Changes: []Change{}, Causes: []Cause{}, Moments: []Moment{}, Components: []Component{}, Unwatched: []Gap{}, Notes: []string{},
	}}
	if q.NamesOpsRollout() {
		return w.report, explain.Invalid("a report is of one Cluster or op; opslog timeline tells of an OpsRollout")
	}
	if q.Snapshot {
		// A dump is taken to hold at whatever time it is read for, as why takes it.
		w.WatchedUntil = q.Now
		// It does not show what followed what, so an op that has ended answers only for what why puts down to it.
		answer, err := explain.Why(views, q.Subject, q.Clock)
		if err != nil {
			return w.report, err
		}
		w.opWaits = len(answer.Items) > 0 && len(answer.Items[0].Waits) > 0
	}
	err := views.Read(w.findPeriod)
	if err == nil {
		err = w.addChanges(ctx)
	}
	if err != nil {
		return w.report, err
	}
	w.addCauses()
	w.addComponents()
	err = w.addMoments()
	return w.report, err
}

// A writer fills in one report.
type writer struct {
	Query
	views   *store.Store
	report  Report
	course  explain.Course
	opWaits bool
	// leadIn is how long before the period a change is still listed.
	leadIn time.Duration
}

func (w *writer) note(text string) { w.report.Notes = append(w.report.Notes, text) }

// A span is a stretch of time. It is empty unless from is before until.
type span struct{ from, until time.Time }

func (w *writer) period() span { return span{w.report.Since, w.report.Until} }

func (s span) length() time.Duration { return max(s.until.Sub(s.from), 0) }

func (s span) within(other span) span {
	return span{explain.Later(s.from, other.from), earlier(s.until, other.until)}
}

func (s span) holds(t time.Time) bool { return !t.Before(s.from) && !t.After(s.until) }

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
