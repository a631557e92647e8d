package postmortem

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/opslog/opslog/executor/explain"
)

// Moment is one of the few things that the story turns on.
type Moment struct {
	Time time.Time `json:"time"`
	Seq  uint64    `json:"seq"`
	// Object is Kind/name, or the name of a component.
	Object string `json:"object"`
	Text   string `json:"text"`
}

const maxMoments = 14

// A weight says which moments give way when there are too many, the highest first.
type weight int

const (
	essential weight = iota
	major
	minor
	detail
)

type candidate struct {
	Moment
	weight weight
}

func (w *writer) addMoments() error {
	all := slices.Concat(w.changeMoments(), w.causeMoments())
	if !w.Snapshot {
		warnings, err := w.warningMoments()
		if err != nil {
			return err
		}
		all = slices.Concat(all, w.memberMoments(), warnings)
	}
	inOrder := func(a, b candidate) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Seq, b.Seq)) }
	slices.SortStableFunc(all, func(a, b candidate) int { return cmp.Or(cmp.Compare(a.weight, b.weight), inOrder(a, b)) })
	if len(all) > maxMoments {
		w.note(fmt.Sprintf("The key moments leave out %s, which the timeline has.", explain.Count(len(all)-maxMoments, "other")))
		all = all[:maxMoments]
	}
	slices.SortStableFunc(all, inOrder)
	for _, c := range all {
		c.Time = c.Time.UTC()
		w.report.Moments = append(w.report.Moments, c.Moment)
	}
	return nil
}

func (w *writer) changeMoments() (all []candidate) {
	for i, c := range w.report.Changes {
		weight := major
		if own := w.report.Op != nil && c.Object == "OpsRequest/"+w.report.Op.Name; own || i == 0 {
			weight = essential
		}
		all = append(all, candidate{Moment{c.recorded, c.Seq, c.Object, c.Text}, weight})
		if !c.Ended.IsZero() && !c.Ended.After(w.report.Until) {
			all = append(all, candidate{c.end, weight})
		}
	}
	return all
}

func (w *writer) causeMoments() (all []candidate) {
	for i, c := range w.report.Causes {
		weight := minor
		if i == 0 {
			weight = essential
		}
		if c.Fault {
			all = append(all, candidate{Moment{c.From, c.Seq, c.Object, "the cause is " + string(c.Reason)}, weight})
		}
	}
	return all
}

// memberMoments weighs most a component's first and last change, and then an outage or a change of leader.
func (w *writer) memberMoments() (all []candidate) {
	before, first, last := map[string]explain.Standing{}, map[string]int{}, map[string]int{}
	for _, i := range w.course.Intervals {
		was, known := before[i.Component]
		// Several records can have one time, and what held between them held for none.
		if fleeting := i.From.Equal(i.Until) && !i.Until.Equal(w.course.End); fleeting || (known && words(was) == words(i.Standing)) {
			continue
		}
		if before[i.Component] = i.Standing; !w.period().holds(i.From) || (!known && i.State == explain.Serving) {
			continue
		}
		c := candidate{Moment{i.From, i.Seq, i.Component, words(i.Standing)}, detail}
		if i.Object != "" {
			c.Text += fmt.Sprintf(" (%s: %s)", i.Object, i.News)
		}
		if outage := i.State == explain.Down || was.State == explain.Down; outage || was.Leader != i.Leader {
			c.weight = major
		}
		if _, begun := first[i.Component]; !begun {
			first[i.Component] = len(all)
		}
		last[i.Component], all = len(all), append(all, c)
	}
	for name := range first {
		all[first[name]].weight, all[last[name]].weight = essential, essential
	}
	return all
}

// warningMoments takes the Warnings and the failed steps from the timeline, which has folded their repeats.
func (w *writer) warningMoments() (all []candidate, err error) {
	r := &w.report
	if r.First == 0 {
		return nil, nil
	}
	subject := explain.Subject{Namespace: r.Cluster.Namespace, Cluster: r.Cluster.Name}
	window := explain.Window{Since: explain.Point{Seq: r.First}, Through: r.Last, Limit: MaxRecords}
	story, err := explain.Tell(w.views, subject, window, w.Clock)
	told := map[string]bool{}
	for _, e := range story.Entries {
		if amiss := e.Kind == explain.EntryWarning || e.Kind == explain.EntryFailure; !amiss || told[e.Fold] {
			continue
		}
		if told[e.Fold] = true; e.Repeats > 0 {
			e.Text += fmt.Sprintf(" (%d times)", e.Repeats+1)
		}
		all = append(all, candidate{Moment{e.Time, e.Seq, e.Object, e.Text}, minor})
	}
	return all, err
}
