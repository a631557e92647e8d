package postmortem

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store"
)

const (
	// MaxRecords bounds the records of a period, and the search for one.
	MaxRecords = 16384
	// A search reads firstRecords, and then four times as many as before.
	firstRecords = 256
	// breather is how long all may seem well between two pods of a roll.
	breather = 5 * time.Second
	// quiet is how long all must be well for an incident to be over.
	quiet = 5 * time.Minute
	// leadIn is how long before an incident a change may have set it off.
	leadIn = 15 * time.Minute
	// foundLate is how much later than its creation an op must be recorded for the time between to count.
	foundLate = 10 * time.Second
)

// A trouble is a time when something was amiss, as it is in every roll. A serious one is more than that.
type trouble struct {
	span
	serious, ongoing bool
}

func troubles(c explain.Course) (all []trouble) {
	for _, i := range c.Intervals {
		if well := i.State == explain.Serving || i.State == explain.Stopped; !well || i.Leaderless() {
			all = append(all, trouble{span{i.From, i.Until}, i.State == explain.Down, i.Until.Equal(c.End)})
		}
	}
	for _, root := range c.Roots {
		if !intended(root.Wait) {
			all = append(all, trouble{span{root.From, root.Until}, isFault(root), root.Ongoing})
		}
	}
	// Several records can have one time, and what held between them held for none.
	all = slices.DeleteFunc(all, func(t trouble) bool { return t.length() == 0 && !t.ongoing })
	slices.SortStableFunc(all, func(a, b trouble) int { return a.from.Compare(b.from) })
	return all
}

// join makes one of the troubles that no pause of this length parts.
func join(troubles []trouble, pause time.Duration) (joined []trouble) {
	for _, t := range troubles {
		if len(joined) == 0 || t.from.Sub(joined[len(joined)-1].until) >= pause {
			joined = append(joined, t)
			continue
		}
		last := &joined[len(joined)-1]
		last.until, last.serious = explain.Later(last.until, t.until), last.serious || t.serious
	}
	return joined
}

// incidents returns the serious troubles, each with the lesser ones that it touches. If there are none, it returns the lesser ones.
func incidents(c explain.Course) []trouble {
	runs := join(troubles(c), breather)
	if serious := slices.DeleteFunc(slices.Clone(runs), func(t trouble) bool { return !t.serious }); len(serious) > 0 {
		return join(serious, quiet)
	}
	return runs
}

// A search finds the period among a Cluster's records.
type search struct {
	*writer
	tx *store.Tx
	// known is the time that the source covers, up to the end that was asked for, and last the Cluster's last record in it.
	known span
	last  uint64
}

func (w *writer) findPeriod(tx *store.Tx) error {
	op, cluster, err := w.Resolve(tx)
	if err != nil {
		return err
	}
	r := &w.report
	r.Cluster = cluster
	s := search{writer: w, tx: tx, known: span{until: earlier(cmp.Or(w.Until, w.Now), w.Now)}}
	if scope := tx.Scope(); scope.Through != 0 {
		for first := range tx.Walk(cluster, scope.From) {
			s.known.from = first.Time
			break
		}
		w.note("A bundle holds only a part of the log. What came before or after it is unknown.")
	}
	s.last = tx.LatestAt(cluster, s.known.until)
	if op != nil {
		heading, err := explain.Heading(tx, *op)
		if r.Op = &heading; err != nil {
			return err
		}
	}
	switch {
	case !w.Since.Before(s.known.until):
		return explain.Invalid("the period is empty: since (%s) is not before its end (%s)", explain.Stamp(w.Since), explain.Stamp(s.known.until))
	case s.last == 0:
		return explain.Invalid("the log holds nothing of Cluster %s as early as %s", cluster, explain.Stamp(s.known.until))
	case w.Snapshot:
		err = s.snapshot()
	case op != nil:
		err = s.ofOp(*op)
	case !w.Since.IsZero():
		r.Period, err = "the period that was asked for", s.exactly(w.Since)
	default:
		err = s.latestIncident()
	}
	r.Since, r.Until = r.Since.UTC(), r.Until.UTC()
	r.Ongoing = slices.ContainsFunc(troubles(w.course), func(t trouble) bool {
		return !t.from.After(r.Until) && (t.until.After(r.Until) || t.ongoing)
	}) && r.Until.Equal(s.known.until)
	if r.Op != nil && r.Op.Ending == nil {
		r.Ongoing = true
	}
	if w.Snapshot {
		r.First, _ = s.forwards(1, 1)
		r.Last = s.last
	} else if first, _ := s.forwards(s.firstAt(r.Since), 1); first != 0 && first <= tx.LatestAt(cluster, r.Until) {
		r.First, r.Last = first, tx.LatestAt(cluster, r.Until)
	}
	return err
}

// firstAt returns a sequence that parts the Cluster's records before a time from the others.
func (s search) firstAt(t time.Time) uint64 {
	return s.tx.LatestAt(s.report.Cluster, t.Add(-time.Nanosecond)) + 1
}

// forwards returns the last of the Cluster's next n records, or 0, and the one after that, or 0.
func (s search) forwards(from uint64, n int) (last, next uint64) {
	s.tx.History(s.report.Cluster, from, func(seq uint64) bool {
		switch {
		case seq > s.last:
			return false
		case n == 0:
			next = seq
			return false
		}
		last, n = seq, n-1
		return true
	})
	return last, next
}

// backwards returns the first of the Cluster's last n records, and whether there are earlier ones.
func (s search) backwards(n int) (first uint64, more bool) {
	s.tx.HistoryBackwards(s.report.Cluster, s.last, func(seq uint64) bool {
		if more = n == 0; !more {
			first, n = seq, n-1
		}
		return !more
	})
	return first, more
}

func (s search) follow(from, through uint64, end time.Time) (err error) {
	s.course, err = explain.Follow(s.tx, s.report.Cluster, from, through, end)
	return err
}

// exactly covers all from a time to the end.
func (s search) exactly(since time.Time) error {
	s.report.Since, s.report.Until = explain.Later(since, s.known.from), s.known.until
	from := s.firstAt(since)
	if _, next := s.forwards(from, MaxRecords); next != 0 {
		return explain.Invalid("that period has more than %d records; choose a shorter one with --since and --until", MaxRecords)
	}
	return s.follow(from, s.last, s.known.until)
}

func (s search) snapshot() error {
	s.note("A dump holds only the last version of each object. It cannot show how long the Cluster was degraded, down or " +
		"without a leader, what an edit changed, or a cause that has passed. A running engine or a watch stream has those.")
	if !s.Since.IsZero() || !s.Until.IsZero() {
		return explain.Invalid("a dump shows one moment, so --since and --until do not apply to it")
	}
	err := s.follow(1, s.last, s.known.until)
	r := &s.report
	r.Since, r.Until, r.Period = s.known.until, s.known.until, "as far back as the objects in the dump tell"
	// The order in which a dump's objects were read is no history.
	last := map[string]uint64{}
	for _, i := range s.course.Intervals {
		last[i.Component] = i.Seq
	}
	s.course.Intervals = slices.DeleteFunc(s.course.Intervals, func(i explain.Interval) bool { return i.Seq != last[i.Component] })
	for i := range s.course.Roots {
		root := &s.course.Roots[i]
		root.From = earlier(cmp.Or(root.Wait.Since.UTC(), root.From), root.From)
		r.Since = earlier(r.Since, root.From)
	}
	if s.leadIn = leadIn; r.Op != nil {
		r.Since, s.leadIn = earlier(cmp.Or(r.Op.Created, r.Since), r.Until), 0
	}
	if r.Op != nil && r.Op.Ending != nil && !s.opWaits {
		r.Until, r.Period, s.course.Roots = explain.Later(r.Since, earlier(r.Op.Ending.Time, r.Until)), "the life of the op", nil
	}
	return err
}

// ofOp covers an op's life, and the trouble that outlasted it.
func (s search) ofOp(op store.OpRow) error {
	first, err := s.tx.Record(op.First)
	if err != nil {
		return err
	}
	r := &s.report
	since := first.Time
	if !op.Created.IsZero() && since.Sub(op.Created) > foundLate {
		since = op.Created
	}
	if since = cmp.Or(s.Since, since); !s.Until.IsZero() || s.known.until.Before(since) {
		if r.Period = "the period that was asked for"; s.known.until.Before(since) {
			return explain.Invalid("op %s had not begun by %s", op.Name, explain.Stamp(s.known.until))
		}
		return s.exactly(since)
	}
	ended := s.known.until
	if last, err := s.tx.Record(op.Last); op.Last != 0 && err == nil {
		ended = earlier(last.Time, ended)
		// One that was found finished ended when it says.
		if e := r.Op.Ending; e != nil && ended.Sub(e.Time) > foundLate {
			ended = e.Time
		}
	}
	if ended.Before(since) {
		return explain.Invalid("op %s had ended by %s; give --until too, or ask about cluster/%s", op.Name, explain.Stamp(since), op.Cluster.Name)
	}
	r.Since = explain.Later(since, s.known.from)
	for n, from := firstRecords, s.firstAt(since); ; n *= 4 {
		through, next := s.forwards(from, n)
		end := s.known.until
		if r, err := s.tx.Record(next); next != 0 && err == nil {
			end = r.Time
		}
		if err := s.follow(from, through, end); err != nil {
			return err
		}
		r.Until, r.Period = explain.Later(r.Since, earlier(aftermath(s.course, ended), end)), "the life of the op"
		if r.Until.After(ended) {
			r.Period += ", and the trouble that outlasted it"
		}
		switch {
		case next == 0 || end.Sub(r.Until) >= quiet:
			return nil
		case n >= MaxRecords:
			s.note(fmt.Sprintf("The report stops after %d records. --since covers what came later.", n))
			return nil
		}
	}
}

// aftermath returns when the trouble was over that an op left: what stood at its end, and a fault that came soon after with no other edit.
func aftermath(c explain.Course, ended time.Time) time.Time {
	until := ended
	for _, t := range troubles(c) {
		// The next op may begin in the instant in which this one ends.
		continues := t.from.Before(until) || (t.from.Equal(until) && until.After(ended))
		edited := slices.ContainsFunc(c.Edits, func(edit time.Time) bool { return edit.After(ended) && !edit.After(t.from) })
		relapse := t.serious && !edited && t.from.Sub(until) < quiet
		if continues || relapse {
			until = explain.Later(until, t.until)
		}
	}
	return until
}

// latestIncident covers the latest serious incident or, if none is found, the latest trouble of any kind.
func (s search) latestIncident() error {
	r := &s.report
	for n := firstRecords; ; n *= 4 {
		from, more := s.backwards(n)
		if err := s.follow(from, s.last, s.known.until); err != nil {
			return err
		}
		chosen := trouble{span: span{s.course.Begin, s.known.until}}
		r.Period = "all that was searched, which shows no trouble"
		if all := incidents(s.course); len(all) > 0 {
			if chosen, r.Period = all[len(all)-1], "the latest incident"; !chosen.serious {
				r.Period = "the latest time when not all was well; no fault or outage was found"
			}
		}
		whole := chosen.serious && chosen.from.Sub(s.course.Begin) >= quiet
		if more && !whole && n < MaxRecords {
			continue
		}
		if r.Since, r.Until = explain.Later(chosen.from, s.known.from), chosen.until; more && !whole {
			r.Since = explain.Later(r.Since, s.course.Begin)
			s.note(fmt.Sprintf("Only the Cluster's last %d records were searched. --until looks before them.", n))
		}
		s.leadIn = leadIn
		return nil
	}
}
