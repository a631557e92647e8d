package apilog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"k8s.io/utils/lru"

	"github.com/opslog/opslog/executor/audit"
)

const (
	maxProblems = 20
	// maxUnseen bounds the skipped generations of one write that are looked for. Earlier ones are listed as lacks.
	maxUnseen = 100
)

// Filter narrows both trails, once they are joined.
type Filter struct {
	// Namespace is empty for all.
	Namespace string
	Clusters  []string
	// Since is included and Until is not.
	Since, Until time.Time
}

func (f Filter) hasTime(t time.Time) bool {
	return !t.Before(f.Since) && (f.Until.IsZero() || t.Before(f.Until))
}

func (f Filter) hasNamespace(namespace string) bool {
	return f.Namespace == "" || namespace == f.Namespace
}

func (f Filter) hasCluster(name string) bool {
	return len(f.Clusters) == 0 || slices.Contains(f.Clusters, name)
}

// A key names an object. One with no name stands for all of its kind in the namespace.
type key struct{ kind, namespace, name string }

// Join joins logs to one site's trail. Call Read for each file, then Finish, then OnlyInAPILog, and Close in any case.
type Join struct {
	filter Filter
	slots  []*slot
	// byKey has each slot under its object's name. Under no name, a slot is in byKey if its time is
	// only a bound, and otherwise in byTime, the earliest first.
	byKey, byTime map[key][]*slot
	// clusters has the names of the Clusters that the trail knows, by namespace.
	clusters map[string]map[string]bool
	// latest has the last logged version of recently written objects, by UID.
	latest *lru.Cache
	spool  *spool
	report Report

	// damaged spans the events on both sides of every unreadable line.
	damaged span
	// listed has the requests that Finish put beside a write.
	listed map[identity]bool
}

// New prepares a join. The trail has to be the whole of the filter's namespace, with Writes:
// an entry outside the range or the Clusters may still be the one for a request inside.
func New(trail audit.Page, filter Filter) (*Join, error) {
	spool, err := newSpool()
	if err != nil {
		return nil, err
	}
	j := &Join{
		filter: filter, byKey: map[key][]*slot{}, byTime: map[key][]*slot{}, clusters: map[string]map[string]bool{},
		latest: lru.New(maxVersions), spool: spool, listed: map[identity]bool{},
		report: Report{Files: []File{}, Unreadable: []Problem{}, Joined: []Match{}, OnlyInOpslog: []Match{},
			Unjudged: map[string]int{}, Unwatched: []audit.Gap{}},
	}
	for _, gap := range trail.Unwatched {
		tooLate := !filter.Until.IsZero() && !gap.Since.Before(filter.Until)
		tooEarly := !gap.Until.IsZero() && gap.Until.Before(filter.Since)
		if !tooLate && !tooEarly {
			j.report.Unwatched = append(j.report.Unwatched, gap)
		}
	}
	for _, item := range trail.Entries() {
		if j.clusters[item.Namespace] == nil {
			j.clusters[item.Namespace] = map[string]bool{}
		}
		j.clusters[item.Namespace][item.Cluster] = true
		for _, w := range item.Writes {
			j.addWrite(Match{Entry: item.Seq, Type: item.Type, Cluster: item.Cluster, Write: w})
		}
	}
	for _, slots := range j.byTime {
		slices.SortStableFunc(slots, func(a, b *slot) int { return a.Write.Time.Compare(b.Write.Time) })
	}
	return j, nil
}

// addWrite makes a slot for a write, and one for each generation that it skipped.
func (j *Join) addWrite(m Match) {
	if m.Write.Skipped > 0 {
		// The manager set the fields that differ, but need not have made each generation.
		m.Write.Manager = ""
	}
	j.addSlot(m)
	if m.Write.Verb != audit.WriteUpdate || m.Write.Command != "" {
		return
	}
	m.Unseen, m.Write.User, m.Write.ResourceVersion = true, "", ""
	skipped := min(m.Write.Skipped, maxUnseen)
	for m.Write.Skipped = 0; skipped > 0; skipped-- {
		m.Write.Generation--
		j.addSlot(m)
	}
}

func (j *Join) addSlot(m Match) {
	s := &slot{Match: m, version: versionNumber(m.Write.ResourceVersion)}
	j.slots = append(j.slots, s)
	named, nameless := key{m.Write.Kind, m.Write.Namespace, m.Write.Name}, key{m.Write.Kind, m.Write.Namespace, ""}
	j.byKey[named] = append(j.byKey[named], s)
	if m.Write.NotBefore.IsZero() {
		j.byTime[nameless] = append(j.byTime[nameless], s)
	} else {
		j.byKey[nameless] = append(j.byKey[nameless], s)
	}
}

// slotsFor returns those that a request may fit.
func (j *Join) slotsFor(r *request) []*slot {
	k := key{r.Kind, r.Namespace, r.Name}
	if r.Name != "" {
		return j.byKey[k]
	}
	dated := j.byTime[k]
	index := func(t time.Time) int {
		i, _ := slices.BinarySearchFunc(dated, t, func(s *slot, t time.Time) int { return s.Write.Time.Compare(t) })
		return i
	}
	from := index(r.Time.Add(-2 * slack))
	return slices.Concat(j.byKey[k], dated[from:max(from, index(r.done.Add(2*slack)))])
}

// Close removes the temporary file.
func (j *Join) Close() error { return j.spool.close() }

// Read takes in one log. A line that cannot be read is no error: the report names it.
func (j *Join) Read(ctx context.Context, name string, r io.Reader) error {
	var (
		covered      span
		count        int
		last         time.Time
		afterProblem bool
		firstProblem error
	)
	err := eachLine(ctx, r, func(number int, line []byte, err error) {
		var events []event
		if err == nil {
			events, err = decode(line)
		}
		for i := range events {
			count, last = count+1, events[i].StageTimestamp.UTC()
			covered.extend(events[i].RequestReceivedTimestamp.UTC())
			covered.extend(last)
			if afterProblem {
				j.damaged.extend(last)
			}
			afterProblem = false
			err = cmp.Or(requestsOf(&events[i], name, number, j.take), err)
		}
		if err == nil {
			return
		}
		if afterProblem = true; count > 0 {
			j.damaged.extend(last)
		}
		if firstProblem == nil {
			firstProblem = fmt.Errorf("line %d: %w", number, err)
		}
		j.addProblem(Problem{File: name, Line: number, Reason: err.Error()})
	})
	if err != nil {
		return err
	}
	if count == 0 {
		return fmt.Errorf("found no audit event (%w); it must have one JSON event a line, as kube-apiserver's --audit-log-path does",
			cmp.Or(firstProblem, errors.New("it is empty")))
	}
	j.report.Files = append(j.report.Files, File{Name: name, Events: count, Since: covered.from, Until: covered.to})
	return nil
}

func (j *Join) addProblem(p Problem) {
	j.report.Incomplete = true
	if j.report.UnreadableLines++; len(j.report.Unreadable) < maxProblems {
		j.report.Unreadable = append(j.report.Unreadable, p)
	}
}

func (j *Join) take(r request, spec []byte) {
	slots := j.slotsFor(&r)
	change := j.compare(&r, spec)
	for _, s := range slots {
		s.offer(&r)
	}
	j.considerLack(&r, change, slots)
}

// Finish gives the verdicts, once every file has been read.
func (j *Join) Finish() (Report, error) {
	for _, s := range j.slots {
		s.dropNameless()
		s.dropEarlierCommands()
	}
	wanted := j.wantedBy()
	for _, s := range j.slots {
		rivals := s.rivals(wanted)
		// A request makes one write. If there are too few to go round, the log lacks some.
		doubt := rivals > len(s.candidates) || j.damaged.near(s.span()) || !s.Write.NotBefore.IsZero() && !j.covers(s.span())
		if s.Write.Verb == audit.WriteDelete {
			s.dropRepeats(rivals <= 1)
		}
		m := s.resolve(doubt)
		for _, r := range m.Requests {
			j.listed[r.identity()] = true
		}
		j.addMatch(s, m)
	}
	for _, matches := range [][]Match{j.report.Joined, j.report.OnlyInOpslog} {
		slices.SortStableFunc(matches, func(a, b Match) int {
			return cmp.Or(b.Write.Time.Compare(a.Write.Time), cmp.Compare(b.Write.Seq, a.Write.Seq))
		})
	}
	err := j.countUnjudged()
	return j.report, err
}

// wantedBy returns the records of the writes that each request fits. Writes of one record come from one request.
func (j *Join) wantedBy() map[*request][]uint64 {
	wanted := map[*request][]uint64{}
	for _, s := range j.slots {
		for _, c := range s.candidates {
			if !c.collection {
				wanted[c.request] = append(wanted[c.request], s.Write.Seq)
			}
		}
	}
	return wanted
}

// rivals counts the writes that want any of the slot's candidates, its own included.
func (s *slot) rivals(wanted map[*request][]uint64) int {
	records := map[uint64]bool{}
	for _, c := range s.candidates {
		for _, seq := range wanted[c.request] {
			records[seq] = true
		}
	}
	return len(records)
}

func (j *Join) addMatch(s *slot, m Match) {
	switch {
	case !j.filter.hasTime(m.Write.Time) || !j.filter.hasCluster(m.Cluster) || !j.filter.hasNamespace(m.Write.Namespace):
	case m.Result != Missing:
		j.report.Joined = append(j.report.Joined, m)
	case m.Unseen && j.listedWithoutResponse(s):
	case j.covers(s.span()):
		j.report.OnlyInOpslog = append(j.report.OnlyInOpslog, m)
	default:
		j.report.Outside++
	}
}

// listedWithoutResponse reports whether a skipped generation's request may be among the candidates of the write that skipped it.
func (j *Join) listedWithoutResponse(unseen *slot) bool {
	w := unseen.Write
	return slices.ContainsFunc(j.byKey[key{w.Kind, w.Namespace, w.Name}], func(s *slot) bool {
		return s.Write.Seq == w.Seq && slices.ContainsFunc(s.candidates, func(c candidate) bool { return c.version == 0 })
	})
}

// covers reports whether the files leave no hole in a span.
func (j *Join) covers(s span) bool {
	files := slices.SortedFunc(slices.Values(j.report.Files), func(a, b File) int { return a.Since.Compare(b.Since) })
	reached := s.from
	for _, file := range files {
		// One rotated file ends a moment before the next begins.
		joins := reached.After(s.from) && !file.Since.After(reached.Add(slack))
		if (joins || !file.Since.After(reached)) && file.Until.After(reached) {
			reached = file.Until
		}
	}
	return !reached.Before(s.to)
}
