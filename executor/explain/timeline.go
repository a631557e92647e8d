package explain

import (
	"cmp"
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/store"
)

// Timeline is the story of an op or a Cluster, or one page of it.
type Timeline struct {
	// Site is set only by a hub.
	Site    *Site      `json:"site,omitempty"`
	Cluster record.Key `json:"cluster"`
	// Op is absent in a Cluster's timeline.
	Op      *Op     `json:"op,omitempty"`
	Entries []Entry `json:"entries"`
	// Waits says what the root cause was, and when. One op's spans do not overlap.
	Waits []Span `json:"waits"`
	// Earlier says that the subject has records before this page, and More that it has some after.
	Earlier bool `json:"earlier"`
	More    bool `json:"more"`
	// Through is the last record covered. The next page is the one after it.
	Through uint64 `json:"through"`
	Clock
}

// Entry is one thing that happened. A decision can give several.
type Entry struct {
	Seq  uint64    `json:"seq"`
	Time time.Time `json:"time"`
	Kind string    `json:"kind"`
	// Object is Kind/name, or empty.
	Object  string   `json:"object"`
	Text    string   `json:"text"`
	Changes []Change `json:"changes,omitempty"`
	// Minor marks an entry that only a verbose timeline holds.
	Minor bool `json:"minor,omitempty"`
	// Repeats counts the later entries folded into this one, the last of them at Until.
	Repeats int       `json:"repeats,omitempty"`
	Until   time.Time `json:"until,omitzero"`
	// Fold is the same in the entries of different pages that repeat each other.
	Fold string `json:"fold,omitempty"`
}

// The kinds of entry.
const (
	EntryCommand  = "command"
	EntryPhase    = "phase"
	EntryStep     = "step"
	EntryOutcome  = "outcome"
	EntryFailure  = "failure"
	EntryWait     = "wait"
	EntryWaitOver = "waitOver"
	EntryChange   = "change"
	EntryWarning  = "warning"
	EntryIgnored  = "ignored"
	EntryDecision = "decision"
	EntryEpoch    = "epoch"
)

// Span is a time during which one wait was an op's root cause or, with no Op, that of a Cluster for which no op waited.
type Span struct {
	Op      string        `json:"op"`
	Reason  record.Reason `json:"reason"`
	Object  string        `json:"object"`
	From    time.Time     `json:"from"`
	Until   time.Time     `json:"until"`
	Ongoing bool          `json:"ongoing"`
}

// Window chooses a page of a timeline.
type Window struct {
	// Since is the first record or time to cover.
	Since Point
	// Tail, without Since, starts that many records before the end.
	Tail int
	// Through, if set, is the last record to cover.
	Through uint64
	// Limit bounds the records that are read.
	Limit int
	// Verbose gives every record an entry, and folds none.
	Verbose bool
}

// A stretch is the records of a subject that a window covers.
type stretch struct {
	seqs          []uint64
	from, through uint64
	// earlier and more say that the subject has records before and after.
	earlier, more bool
}

// stretch covers the life of op or, if that is nil, the Cluster's.
func (w Window) stretch(tx *store.Tx, cluster record.Key, op *store.OpRow) (s stretch) {
	first, last := uint64(1), tx.Cursor().Seq
	if op != nil {
		first, last = op.First, cmp.Or(op.Last, last)
	}
	last = min(last, cmp.Or(w.Through, last))
	s.from = max(first, w.start(tx, cluster, last))
	s.earlier, s.through = tx.Latest(cluster, s.from-1) >= first, max(last, s.from-1)
	tx.History(cluster, s.from, func(seq uint64) bool {
		if s.more = seq <= last && len(s.seqs) == w.Limit; s.more {
			s.through = seq - 1
		} else if seq <= last {
			s.seqs = append(s.seqs, seq)
		}
		return seq < last && !s.more
	})
	return s
}

// Tell returns one page of a subject's timeline. The cost depends on the window, not on the log.
func Tell(views *store.Store, subject Subject, window Window, clock Clock) (Timeline, error) {
	page := Timeline{Entries: []Entry{}, Waits: []Span{}, Clock: clock}
	err := views.Read(func(tx *store.Tx) error {
		if !subject.Named() {
			only, err := subject.impliedCluster(tx, nil)
			if err != nil {
				return err
			}
			subject = Subject{Namespace: only.Namespace, Cluster: only.Name}
		}
		op, cluster, err := subject.Resolve(tx)
		if err != nil {
			return err
		}
		page.Cluster = cluster
		if op != nil {
			head, err := Heading(tx, *op)
			if err != nil {
				return err
			}
			page.Op = &head
		}
		s := window.stretch(tx, cluster, op)
		page.Earlier, page.Through, page.More = s.earlier, s.through, s.more
		from, seqs := s.from, s.seqs
		for _, epoch := range tx.Epochs() {
			if from <= epoch && epoch <= page.Through && tx.Latest(cluster, epoch) != 0 {
				seqs = append(seqs, epoch)
			}
		}
		slices.Sort(seqs)
		t := timelineBuilder{tx: tx, page: &page, op: op, verbose: window.Verbose}
		if err := t.tell(seqs); err != nil || page.More {
			return err
		}
		return t.ongoing()
	})
	return page, err
}

func (w Window) start(tx *store.Tx, cluster record.Key, last uint64) (from uint64) {
	switch {
	case !w.Since.Time.IsZero():
		return tx.LatestAt(cluster, w.Since.Time.Add(-time.Nanosecond)) + 1
	case w.Since.Seq == 0 && w.Tail > 0:
		tx.HistoryBackwards(cluster, last, func(seq uint64) bool {
			from, w.Tail = seq, w.Tail-1
			return w.Tail > 0
		})
		return from
	}
	return w.Since.Seq
}

// Add takes in the next page, and returns the entries that repeat no earlier one.
func (t *Timeline) Add(page Timeline) []Entry {
	if t.Entries == nil {
		*t = Timeline{Entries: []Entry{}, Waits: []Span{}, Earlier: page.Earlier}
	}
	t.Site, t.Cluster, t.Op = page.Site, page.Cluster, page.Op
	t.More, t.Through, t.Clock = page.More, page.Through, page.Clock
	known := len(t.Entries)
	for _, entry := range page.Entries {
		t.addEntry(entry)
	}
	t.Waits = slices.DeleteFunc(t.Waits, func(s Span) bool { return s.Ongoing })
	for _, span := range page.Waits {
		t.addSpan(span)
	}
	return t.Entries[known:]
}

// foldReach is how many entries back a repeat may be folded. Further away it is news again.
const foldReach = 20

func (t *Timeline) addEntry(e Entry) {
	for i := len(t.Entries) - 1; e.Fold != "" && i >= max(len(t.Entries)-foldReach, 0); i-- {
		if earlier := &t.Entries[i]; earlier.Fold == e.Fold {
			earlier.Repeats, earlier.Until = earlier.Repeats+1+e.Repeats, cmp.Or(e.Until, e.Time)
			return
		}
	}
	t.Entries = append(t.Entries, e)
}

// addSpan joins s to the span that it continues. An ongoing one stays apart, since the next page replaces it.
func (t *Timeline) addSpan(s Span) {
	for i := len(t.Waits) - 1; i >= 0 && !s.Ongoing; i-- {
		if last := &t.Waits[i]; last.Op == s.Op {
			if last.Reason == s.Reason && last.Object == s.Object && last.Until.Equal(s.From) {
				last.Until = s.Until
				return
			}
			break
		}
	}
	t.Waits = append(t.Waits, s)
}

// span returns the time from a decision until another for which the op's root cause stood.
func (t *timelineBuilder) span(decision *record.Record, state *record.OpState, until time.Time) (Span, error) {
	w := state.Waits[0]
	s := Span{Op: state.Name, Reason: diagnose.Booked(w, until), Object: w.Object, From: decision.Decision.Now, Until: until}
	before, _, err := stateBefore(t.tx, decision, state.UID)
	// An op that was found under way has waited since before its first decision.
	if op, _ := t.tx.Op(t.page.Cluster, state.UID); before == nil && state.Observed && s.From.Sub(w.Since) > 2*time.Second {
		s.From = slices.MaxFunc([]time.Time{w.Since, op.Created}, time.Time.Compare).UTC()
	}
	return s, err
}

func (t *timelineBuilder) ongoing() error {
	if s, waits := t.clusterSpan(t.decisionAt(t.tx.Decided(t.page.Cluster).Seq), t.page.Now); waits {
		s.Ongoing = true
		t.page.addSpan(s)
	}
	for _, op := range t.tx.UnfinishedOpsOf(t.page.Cluster) {
		if !t.concerns(op.UID) {
			continue
		}
		state, decision, err := stateOf(t.tx, op)
		if err != nil {
			return err
		}
		if state == nil || len(state.Waits) == 0 {
			continue
		}
		s, err := t.span(decision, state, t.page.Now)
		if err != nil {
			return err
		}
		s.Ongoing = true
		t.page.addSpan(s)
	}
	return nil
}
