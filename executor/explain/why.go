package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/view"
)

// Answer says why ops have not finished and why Clusters are not as their specs ask, those that need a person first.
type Answer struct {
	Items []Item `json:"items"`
	// Unknown lists the kinds that a diagnosis uses and the source does not hold.
	Unknown []record.Kind `json:"unknown"`
	// Note words those of them that could matter.
	Note string `json:"note,omitempty"`
	// Failed holds each Cluster's last op, if that has lately failed or been aborted.
	Failed []Op `json:"failed,omitempty"`
	// NotReady says why the answer may be out of date.
	NotReady string `json:"notReady,omitempty"`
	// Sites are those that a hub's answer covers.
	Sites []Site `json:"sites,omitempty"`
	Clock
}

// Item is the answer for one op, or for a Cluster that is not as its spec asks.
type Item struct {
	// Kind is OpsRequest, Cluster or OpsRollout. A Cluster's heading has no type, and an OpsRollout's no Cluster.
	Kind record.Kind `json:"kind"`
	Op
	NeedsPerson bool `json:"needsPerson"`
	// Summary is the answer in one line.
	Summary string `json:"summary"`
	// Verdict says whether someone must act, or how soon.
	Verdict string `json:"verdict"`
	// Waits holds the root cause first, and the op's own waits last.
	Waits []Wait `json:"waits"`
	// Steps are under way: decided, with no outcome yet.
	Steps []Step `json:"steps"`
	Risk  Risk   `json:"risk"`
	// Cause is the same in all items that have one root cause. It is absent if nothing waits.
	Cause string `json:"cause,omitempty"`
	// Trigger is the change that set a Cluster's waits off. It is absent if none is known to have.
	Trigger *Trigger `json:"trigger,omitempty"`
}

// Wait is one link in the chain from the root cause to the op.
type Wait struct {
	record.Wait
	// Advice is Next line by line. It is absent if the wait has no cause.
	Advice []wait.Advice `json:"advice,omitempty"`
	// Op is the op that waits so. It is empty in a wait of the Cluster itself.
	Op          string `json:"op,omitempty"`
	OpUID       string `json:"opUID,omitempty"`
	NeedsPerson bool   `json:"needsPerson"`
	// NeedsPersonAt is absent if the wait never will.
	NeedsPersonAt time.Time `json:"needsPersonAt,omitzero"`
}

func (w Wait) line() string { return fmt.Sprintf("%s: %s: %s", w.Object, w.Reason, w.Detail) }

func needsPerson(w Wait) bool { return w.NeedsPerson }

// Step is a step that has no outcome yet.
type Step struct {
	Object   string    `json:"object"`
	Text     string    `json:"text"`
	Since    time.Time `json:"since"`
	Decision uint64    `json:"decision"`
}

// maxQueueLinks bounds what is shown of a long queue. The root cause is always kept.
const maxQueueLinks = 5

// Why answers for one op, or for a Cluster or a namespace with all its unfinished ops.
func Why(views *store.Store, subject Subject, clock Clock) (Answer, error) {
	answer := Answer{Items: []Item{}, Unknown: []record.Kind{}, Clock: clock}
	err := views.Read(func(tx *store.Tx) error {
		rows, err := subject.unfinished(tx)
		if err != nil {
			return err
		}
		answer.Unknown = unknownKinds(tx)
		a := diagnoser{tx: tx, now: clock.Now}
		for _, row := range rows {
			item, err := a.item(row)
			if err != nil {
				return err
			}
			answer.Items = append(answer.Items, item)
		}
		if answer.Items, err = a.addClusters(subject, answer.Items); err != nil || subject.Op != "" {
			return err
		}
		rollouts, err := a.opsRollouts(subject)
		if err != nil {
			return err
		}
		answer.Items = append(answer.Items, rollouts...)
		answer.Failed, err = justFailed(tx, subject.latelyFailing(tx))
		return err
	})
	for i := range answer.Items {
		answer.Items[i].conclude(clock.Now)
	}
	sortItems(answer.Items)
	answer.Note = answer.UnknownNote()
	return answer, err
}

func unknownKinds(tx *store.Tx) []record.Kind {
	if tx.LastEpoch() == 0 {
		return []record.Kind{}
	}
	epoch := tx.Epoch()
	used := []record.Kind{record.KindOpsRequest, record.KindCluster, record.KindPod, record.KindClaim, record.KindEvent}
	if epoch.Mode != record.ModeStandalone {
		used = append(used, record.KindComponent, record.KindInstanceSet, record.KindQuota)
	}
	return slices.DeleteFunc(used, func(kind record.Kind) bool { return slices.Contains(epoch.Kinds, kind) })
}

func (s Subject) unfinished(tx *store.Tx) ([]store.OpRow, error) {
	if s.Named() {
		op, cluster, err := s.Resolve(tx)
		if err != nil {
			return nil, err
		}
		if op != nil {
			return []store.OpRow{*op}, nil
		}
		return tx.UnfinishedOpsOf(cluster), nil
	}
	return tx.UnfinishedOps(s.Namespace), nil
}

type diagnoser struct {
	tx  *store.Tx
	now time.Time
	// view is the last one loaded. Ops come grouped by Cluster.
	view *view.View
}

func (a *diagnoser) viewOf(cluster record.Key) (v *view.View, err error) {
	if a.view == nil || a.view.Key != cluster {
		a.view, err = a.tx.View(cluster)
	}
	return a.view, err
}

func newItem(kind record.Kind, heading Op) Item {
	noRisk := Risk{Components: []Members{}, DeletedClaims: []DeletedClaim{}}
	return Item{Kind: kind, Op: heading, Waits: []Wait{}, Steps: []Step{}, Risk: noRisk}
}

func (a *diagnoser) item(row store.OpRow) (Item, error) {
	op, err := Heading(a.tx, row)
	item := newItem(record.KindOpsRequest, op)
	if err != nil {
		return item, err
	}
	if op.Ending != nil {
		item.Summary = Join(": ", "ended "+string(op.Phase), cmp.Or(op.Ending.Message, op.Ending.Reason))
		return item, nil
	}
	circular, err := a.follow(row, &item)
	if err != nil {
		return item, err
	}
	v, err := a.viewOf(row.Cluster)
	if err != nil {
		return item, err
	}
	if item.Steps, err = underWay(a.tx, v, row.UID); err != nil {
		return item, err
	}
	if item.Risk, err = risk(a.tx, v, row, item.Waits); err != nil {
		return item, err
	}
	item.NeedsPerson = circular || slices.ContainsFunc(item.Waits, needsPerson)
	switch {
	case circular:
		item.Summary = "waits in a circle of ops that each wait for the next; cancel or delete one of them"
	case len(item.Waits) > 0:
		item.Summary = item.Waits[0].line()
	case len(item.Steps) > 0:
		item.Summary = "a step is under way: " + item.Steps[0].Text
	default:
		err = a.idle(row, v, &item)
	}
	return item, err
}

// idle explains an op with neither a wait nor a step, which should last only a moment.
func (a *diagnoser) idle(row store.OpRow, v *view.View, item *Item) error {
	last, err := a.tx.Record(max(row.First, v.Basis.Previous))
	if err != nil {
		return err
	}
	item.Summary = "nothing waits, and the next decision is due"
	if row.State == 0 {
		item.Summary = "the op is recorded and has not been planned yet"
	}
	if diagnose.NeedsPerson(record.Wait{Reason: record.ReasonControllerSilent, Since: last.Time}, a.now) {
		item.NeedsPerson = true
		item.Summary += fmt.Sprintf("; that was %s ago, and the evidence does not show why: see the engine's log",
			Duration(a.now.Sub(last.Time)))
	}
	return nil
}

// follow walks from an op to whatever it is queued behind, and so on to the root cause.
func (a *diagnoser) follow(row store.OpRow, item *Item) (circular bool, err error) {
	var links [][]Wait
	for seen := map[string]bool{}; ; {
		seen[row.UID] = true
		state, _, err := stateOf(a.tx, row)
		if err != nil {
			return false, err
		}
		if state == nil || row.Phase.Final() {
			break
		}
		links = append(links, judge(state.Waits, row.Name, row.UID, a.now))
		i := slices.IndexFunc(state.Waits, func(w record.Wait) bool { return w.Reason == record.ReasonQueued })
		if i < 0 {
			break
		}
		kind, name, _ := strings.Cut(state.Waits[i].Object, "/")
		if kind == string(record.KindCluster) {
			v, err := a.viewOf(row.Cluster)
			if err != nil {
				return false, err
			}
			links = append(links, judge(v.Memory.Waits, "", "", a.now))
			break
		}
		ahead, found := a.tx.OpNamed(row.Cluster.Namespace, name)
		if circular = found && seen[ahead.UID]; circular || !found {
			break
		}
		row = ahead
	}
	for i, link := range slices.Backward(links) {
		if i < maxQueueLinks || i == len(links)-1 || slices.ContainsFunc(link, needsPerson) {
			item.Waits = append(item.Waits, link...)
		}
	}
	return circular, nil
}

func judge(waits []record.Wait, op, opUID string, now time.Time) (judged []Wait) {
	for _, w := range wait.AllWorded(waits) {
		w.Evidence, w.Since, w.Detail, w.Next = orEmpty(w.Evidence), w.Since.UTC(), Readable(w.Detail), Readable(w.Next)
		link := Wait{Wait: w, Op: op, OpUID: opUID, NeedsPerson: diagnose.NeedsPerson(w, now)}
		for _, line := range wait.AdviceOn(w) {
			line.Text = Readable(line.Text)
			link.Advice = append(link.Advice, line)
		}
		if timeout := diagnose.Timeout(w); timeout != diagnose.Never {
			link.NeedsPersonAt = w.Since.Add(timeout)
		}
		judged = append(judged, link)
	}
	return judged
}

// underWay returns the steps without an outcome that serve an op or no op, or all if uid is empty.
func underWay(tx *store.Tx, v *view.View, uid string) ([]Step, error) {
	steps := []Step{}
	for _, result := range v.Results {
		ofOtherOp := uid != "" && result.Step.Op != "" && result.Step.Op != uid
		if result.Outcome != nil || ofOtherOp {
			continue
		}
		decision, err := tx.Record(v.Basis.Previous)
		if err != nil {
			return nil, err
		}
		steps = append(steps, Step{Object: result.Step.Target.String(), Text: StepText(result.Step),
			Since: decision.Time, Decision: decision.Seq})
	}
	return steps, nil
}

// StepText puts a step on one line.
func StepText(s record.Step) string { return Join(": ", stepName(s), s.Why) }

func stepName(s record.Step) string {
	switch {
	case s.Action != nil && s.Action.Candidate != "":
		return fmt.Sprintf("%s from %s to %s", s.Action.Name, s.Action.Subject, s.Action.Candidate)
	case s.Action != nil:
		return s.Action.Name + " of " + s.Action.Subject
	case s.Verb == record.VerbStatus:
		return "write the status of " + s.Target.String()
	}
	return string(s.Verb) + " " + s.Target.String()
}
