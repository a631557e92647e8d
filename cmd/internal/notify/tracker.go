package notify

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
)

const (
	// confirmAfter lets an engine that was down replace the waits that it had recorded, which have aged meanwhile.
	confirmAfter = 5 * time.Second
	// redialWithin is how long sites get to find a hub that has just started.
	redialWithin = 30 * time.Second
	// quietFor is how long a trouble must be gone before it has ended.
	quietFor = 10 * time.Second
	// A cause flaps once it is posted flapCount times within flapWindow. It must then be gone for
	// flapQuietFor, which outlasts the kubelet's longest pause between two starts of a container.
	flapCount    = 3
	flapWindow   = time.Hour
	flapQuietFor = 10 * time.Minute

	// Past maxOpen, a site's further causes share one notice. Past maxEnded, the oldest that is still owed is dropped.
	maxOpen  = 200
	maxEnded = 300
)

// state is what is saved.
type state struct {
	// Receivers holds the ids of those that the notices were made for.
	Receivers []string          `json:"receivers"`
	Cursors   map[string]cursor `json:"cursors"`
	// Notices are in the order in which they were opened.
	Notices []*notice `json:"notices"`
	// Failures have no notice yet.
	Failures []*failedOp `json:"failures,omitempty"`
}

// notice is one cause, from when it is first told until every receiver has been told of its end.
type notice struct {
	Message Message   `json:"message"`
	Cause   string    `json:"cause"`
	Ended   time.Time `json:"ended,omitzero"`
	// Subjects are the troubles that it stands for, and Faults the reasons that it has covered.
	Subjects map[string]bool `json:"subjects,omitempty"`
	Faults   []record.Reason `json:"faults,omitempty"`
	// Told counts the messages that each receiver is done with.
	Told map[string]int `json:"told"`
}

func (n *notice) open() bool { return n.Ended.IsZero() }

// quietFor is how long a subject must be without trouble for the notice to let go of it.
func (n *notice) quietFor() time.Duration {
	if n.Message.Flapping {
		return flapQuietFor
	}
	return quietFor
}

// messages returns all that there is to tell so far.
func (n *notice) messages() []Message {
	if n.open() || n.Message.Kind == OpFailed {
		return []Message{n.Message}
	}
	return []Message{n.Message, n.Message.resolved(n.Ended)}
}

// tracker turns answers into notices. It does no I/O.
type tracker struct {
	state
	wording
	// unsaved says that state has changed.
	unsaved bool
	// urgentSince holds the subjects that need a person and have no notice yet, and quietSince those whose trouble is gone.
	urgentSince, quietSince map[string]time.Time
	// openings are those of the last flapWindow.
	openings []opening
}

type opening struct {
	cause string
	at    time.Time
}

func newTracker(w wording) *tracker {
	return &tracker{state: state{Cursors: map[string]cursor{}}, wording: w}
}

func (t *tracker) restore(saved []byte) error {
	restored := state{Cursors: map[string]cursor{}}
	if err := json.Unmarshal(saved, &restored); err != nil {
		return err
	}
	t.state = restored
	return nil
}

// address makes the notices those of these receivers. A new one is told only of what still lasts.
func (t *tracker) address(receivers []Receiver) {
	var ids []string
	for _, r := range receivers {
		ids = append(ids, r.id)
	}
	for _, n := range t.Notices {
		maps.DeleteFunc(n.Told, func(id string, _ int) bool { return !slices.Contains(ids, id) })
		for _, id := range ids {
			if !n.open() && !slices.Contains(t.Receivers, id) {
				n.Told[id] = len(n.messages())
			}
		}
	}
	t.Receivers, t.unsaved = ids, !slices.Equal(t.Receivers, ids)
}

// follow opens a notice for each new cause, and ends those whose troubles are over.
func (t *tracker) follow(answer explain.Answer, sites []site, now time.Time) {
	var troubles []trouble
	stale := map[string]bool{}
	for _, s := range sites {
		stale[s.Name] = s.stale()
		if own, found := s.trouble(now); found {
			troubles = append(troubles, own)
		}
	}
	for i, item := range answer.Items {
		name := item.Site
		if !t.atHub {
			name = sites[0].Name
		}
		if !stale[name] {
			troubles = append(troubles, troublesOf(&answer.Items[i], name)...)
		}
	}
	// Of several that share a cause, one that is down must make the message.
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(troubles, func(a, b trouble) int { return rank[a.down()] - rank[b.down()] })
	t.release(troubles, stale, now)
	t.cover(troubles, now)
	t.tellFailures(now)
}

// release lets go of each subject that has been without trouble for long enough.
func (t *tracker) release(troubles []trouble, stale map[string]bool, now time.Time) {
	troubled, quiet := map[string]bool{}, map[string]time.Time{}
	for _, tr := range troubles {
		troubled[tr.subject] = true
	}
	for _, n := range t.Notices {
		for subject := range n.Subjects {
			if troubled[subject] || stale[n.Message.Site] {
				continue
			}
			if quiet[subject] = firstSeen(t.quietSince, subject, now); now.Sub(quiet[subject]) >= n.quietFor() {
				delete(n.Subjects, subject)
				t.unsaved = true
			}
		}
		if n.open() && len(n.Subjects) == 0 {
			n.Ended, t.unsaved = now, true
		}
	}
	t.quietSince = quiet
}

func firstSeen(since map[string]time.Time, key string, now time.Time) time.Time {
	if first, seen := since[key]; seen {
		return first
	}
	return now
}

// cover sees to it that a notice stands for each trouble that needs a person.
func (t *tracker) cover(troubles []trouble, now time.Time) {
	byCause, bySubject := map[string]*notice{}, map[string][]*notice{}
	for _, n := range t.Notices {
		if n.open() {
			byCause[n.Cause] = n
		}
		for subject := range n.Subjects {
			bySubject[subject] = append(bySubject[subject], n)
		}
	}
	open, urgent := len(byCause), map[string]time.Time{}
	for _, tr := range troubles {
		if !tr.needsPerson {
			continue
		}
		root, untold := t.untold(tr, bySubject[tr.subject])
		if !untold {
			continue
		}
		if urgent[tr.subject] = firstSeen(t.urgentSince, tr.subject, now); now.Sub(urgent[tr.subject]) < tr.patience {
			continue
		}
		cause := tr.cause(root)
		if n := byCause[cause]; n != nil && tr.down() && !n.Message.Outage {
			cause += " outage"
		}
		overflows := byCause[cause] == nil && open >= maxOpen
		if overflows {
			cause = tr.site
		}
		if byCause[cause] == nil {
			message := t.tooMany(tr.site)
			if !overflows {
				message = t.about(tr, root, sharing(troubles, tr.cause(root)))
				message.Flapping = message.Kind == NeedsPerson && t.flaps(cause, now)
			}
			byCause[cause] = t.add(cause, message, now)
			open++
		}
		n := byCause[cause]
		n.Subjects[tr.subject], t.unsaved = true, true
		n.Faults = slices.Compact(slices.Sorted(slices.Values(append(n.Faults, tr.faults()...))))
		bySubject[tr.subject] = append(bySubject[tr.subject], n)
	}
	t.urgentSince = urgent
}

// untold returns the wait to tell of, unless the notices that stand for the trouble's subject cover it.
func (t *tracker) untold(tr trouble, notices []*notice) (explain.Wait, bool) {
	if len(notices) == 0 {
		return tr.waits[0], true
	}
	for _, w := range tr.waits {
		covers := func(n *notice) bool { return slices.Contains(n.Faults, w.Reason) }
		if !w.NeedsPerson || symptom(w.Reason) || slices.ContainsFunc(notices, covers) {
			continue
		}
		// What was told by its symptoms has now shown its cause.
		if i := slices.IndexFunc(notices, func(n *notice) bool { return len(n.Faults) == 0 }); i >= 0 {
			notices[i].Faults, t.unsaved = tr.faults(), true
			continue
		}
		return w, true
	}
	// Whoever was told that a member is ill may well have left it for the morning. A site's overflow tells of nothing more.
	tellsOfOutage := func(n *notice) bool { return n.Message.Outage || n.Cause == tr.site }
	return tr.waits[0], tr.down() && !slices.ContainsFunc(notices, tellsOfOutage)
}

// flaps notes that a cause is posted, and reports whether it often has been of late.
func (t *tracker) flaps(cause string, now time.Time) bool {
	t.openings = slices.DeleteFunc(t.openings, func(o opening) bool { return now.Sub(o.at) >= flapWindow })
	t.openings = append(t.openings, opening{cause, now})
	times := 0
	for _, o := range t.openings {
		if o.cause == cause {
			times++
		}
	}
	return times >= flapCount
}

// sharing returns the items behind which a cause lies, whether or not they need a person yet.
func sharing(troubles []trouble, cause string) (affected []Affected) {
	var last *explain.Item
	for _, tr := range troubles {
		if tr.item != nil && tr.item != last && tr.cause(tr.waits[0]) == cause {
			affected, last = append(affected, affectedItem(tr.item)), tr.item
		}
	}
	return affected
}

func (t *tracker) add(cause string, message Message, now time.Time) *notice {
	message.Time = now.UTC()
	message.ID = record.ShortHash(fmt.Append(nil, cause, " ", now.UnixNano()))
	n := &notice{Message: message, Cause: cause, Subjects: map[string]bool{}, Told: map[string]int{}}
	t.Notices, t.unsaved = append(t.Notices, n), true
	return n
}

// prune forgets the notices that are done with. It returns a receiver for each message that it had to drop.
func (t *tracker) prune(receivers []Receiver) (dropped []Receiver) {
	var kept []*notice
	ended := 0
	for _, n := range slices.Backward(t.Notices) {
		if n.open() {
			kept = append(kept, n)
			continue
		}
		var owed []Receiver
		for _, r := range receivers {
			owed = append(owed, slices.Repeat([]Receiver{r}, max(0, len(n.messages())-n.Told[r.id]))...)
		}
		if len(owed) > 0 && ended < maxEnded {
			kept, ended = append(kept, n), ended+1
		} else {
			dropped, t.unsaved = append(dropped, owed...), true
		}
	}
	slices.Reverse(kept)
	t.Notices = kept
	return dropped
}
