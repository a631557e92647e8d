package explain

import (
	"cmp"
	"slices"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/opsrollout"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/view"
)

// KindOpsRollout is the Kind of an OpsRollout's Item.
const KindOpsRollout record.Kind = "OpsRollout"

// OpsRollouts lists the latest OpsRollout of each name, deleted ones too.
type OpsRollouts struct {
	Items []OpsRollout `json:"items"`
	// Sites are those that a hub's answer covers.
	Sites []Site `json:"sites,omitempty"`
	Clock
}

// OpsRollout is how far one has come at one site.
type OpsRollout struct {
	// Site is set only by a hub.
	Site      string        `json:"site,omitempty"`
	Namespace string        `json:"namespace"`
	Name      string        `json:"name"`
	UID       string        `json:"uid"`
	Type      opsv1.OpsType `json:"type"`
	Created   time.Time     `json:"created"`
	// Author is empty if no seal names one.
	Author string `json:"author,omitempty"`
	// ID, Sites and After are those of the spec.
	ID    string   `json:"id,omitempty"`
	Sites []string `json:"sites,omitempty"`
	After string   `json:"after,omitempty"`
	// Released, Paused, Aborted and ResumedPast say what its annotations ask. Phase says what has come of that.
	Released    bool     `json:"released,omitempty"`
	Paused      bool     `json:"paused,omitempty"`
	Aborted     bool     `json:"aborted,omitempty"`
	ResumedPast []string `json:"resumedPast,omitempty"`
	Deleted     bool     `json:"deleted"`

	Phase    opslogv1.RolloutPhase `json:"phase"`
	Progress string                `json:"progress"`
	Counts   opslogv1.Counts       `json:"counts"`
	// Fixed says that its targets are.
	Fixed       bool     `json:"fixed"`
	NeedsPerson bool     `json:"needsPerson"`
	StoppedAt   []string `json:"stoppedAt,omitempty"`
	Waits       []Wait   `json:"waits"`
	// Ending says why it ended, and what stays in force.
	Ending *Ending `json:"ending,omitempty"`
	// Targets are listed only if asked for.
	Targets []opslogv1.Target `json:"targets,omitempty"`
}

// OpsRolloutQuery narrows a list. An empty field lets all through.
type OpsRolloutQuery struct {
	Namespace, Name, ID string
	// Targets asks for those of each.
	Targets bool
}

// ListOpsRollouts lists them by namespace and name.
func ListOpsRollouts(views *store.Store, query OpsRolloutQuery, clock Clock) (OpsRollouts, error) {
	list := OpsRollouts{Items: []OpsRollout{}, Clock: clock}
	err := views.Read(func(tx *store.Tx) error {
		for _, row := range tx.OpsRollouts(query.Namespace) {
			if query.Name != "" && row.Key != record.OpsRolloutKey(row.Key.Namespace, query.Name) {
				continue
			}
			if item := DescribeOpsRollout(tx, row, query.Targets, clock.Now); query.ID == "" || item.ID == query.ID {
				list.Items = append(list.Items, item)
			}
		}
		return nil
	})
	return list, err
}

// DescribeOpsRollout says how far the latest OpsRollout of a row has come.
func DescribeOpsRollout(tx *store.Tx, row store.OpsRolloutRow, withTargets bool, now time.Time) OpsRollout {
	o := tx.ObjectAt(row.Request)
	latest, _ := tx.Object(o.Ref)
	spec := &cmp.Or(record.As[opslogv1.OpsRollout](o), &opslogv1.OpsRollout{}).Spec
	item := OpsRollout{
		Namespace: o.Namespace, Name: o.Name, UID: o.UID, Type: typeIn(spec), Created: o.Created, Author: o.Stamps[record.StampSubmitted],
		ID: spec.ID, Sites: spec.Sites, After: spec.After, Deleted: latest.Gone,
		Released: o.Annotations[opslogv1.AnnotationReleased] != "", Paused: record.Paused(o.Annotations),
		Aborted: record.AbortReason(o.Annotations) != "", ResumedPast: opslogv1.ResumedPast(o.Annotations),
		Phase: opslogv1.RolloutPending, Progress: "-/-", Waits: []Wait{},
	}
	memory := tx.LastDecision(row.Key).Memory
	state := memory.OpsRollout
	if state == nil || state.UID != o.UID {
		return item
	}
	item.Phase, item.Fixed, item.StoppedAt = state.Phase, state.Fixed, state.StoppedAt
	item.Waits = orEmpty(judge(memory.Waits, "", "", now))
	item.NeedsPerson = slices.ContainsFunc(item.Waits, needsPerson)
	if state.Fixed {
		item.Counts, item.Progress = state.Counts(), opsrollout.Progress(state.Counts())
	}
	if state.Phase.Final() {
		item.Ending = &Ending{Time: state.Since, Reason: string(state.Phase), Message: endingOfOpsRollout(state), Seq: tx.Decided(row.Key).Seq}
	}
	if targets := tx.Targets(row); withTargets {
		for i := range targets {
			item.Targets = append(item.Targets, opsrollout.Target(row.Key, spec, state, targets, i))
		}
	}
	return item
}

func endingOfOpsRollout(state *record.OpsRolloutState) string {
	return Readable(Join(" ", state.Ending, opsrollout.InForce(state)))
}

// typeIn returns the type of an OpsRollout's ops, or nothing if they differ.
func typeIn(spec *opslogv1.OpsRolloutSpec) (opType opsv1.OpsType) {
	if spec.Template != nil {
		return spec.Template.Spec.Type
	}
	for _, request := range spec.Requests {
		if opType = cmp.Or(opType, request.Spec.Type); request.Spec.Type != opType {
			return ""
		}
	}
	return opType
}

// MadeBy returns NAMESPACE/NAME of the OpsRollout that made an op, or "". Anyone can write the labels, so the op's name must fit too.
func MadeBy(tx *store.Tx, op *record.Object) string {
	namespace, name := op.Labels[opslogv1.LabelRolloutNamespace], op.Labels[opslogv1.LabelRollout]
	if name == "" {
		return ""
	}
	key := record.OpsRolloutKey(namespace, name)
	row, known := tx.OpsRollout(key)
	// A bundle of the op lacks the OpsRollout, and a later one may have taken the name.
	if known {
		if o := tx.ObjectAt(row.Request); !o.Created.After(op.Created) && view.OpOf(key, o.UID, op.Key()) != op.Ref {
			return ""
		}
	}
	return namespace + "/" + name
}

// opsRollouts returns the items of those that a subject covers: the one that it names, or all that have not ended.
func (a *diagnoser) opsRollouts(subject Subject) (items []Item, err error) {
	var rows []store.OpsRolloutRow
	if subject.NamesOpsRollout() {
		key, err := subject.findCluster(a.tx)
		if err != nil {
			return nil, err
		}
		row, _ := a.tx.OpsRollout(key)
		rows = append(rows, row)
	} else if !subject.Named() {
		rows = a.tx.OpsRollouts(subject.Namespace)
	}
	epoch := a.tx.Epoch()
	for _, row := range rows {
		r := DescribeOpsRollout(a.tx, row, false, a.now)
		// What was last decided of one that is no longer watched may be long over.
		followed := view.Watches(epoch, r.Namespace) && slices.Contains(epoch.Kinds, record.KindOpsRollout)
		if !subject.Named() && (r.Ending != nil || !followed) {
			continue
		}
		item := newItem(KindOpsRollout, Op{Namespace: r.Namespace, Name: r.Name, UID: r.UID, Type: r.Type, Phase: opsv1.OpsPhase(r.Phase),
			Progress: r.Progress, Created: r.Created, Paused: r.Paused && r.Ending == nil, Deleted: r.Deleted, Ending: r.Ending})
		v, err := a.viewOf(row.Key)
		if err != nil {
			return nil, err
		}
		if item.Steps, err = underWay(a.tx, v, ""); err != nil {
			return nil, err
		}
		switch item.Waits = r.Waits; {
		case r.Ending != nil:
			item.Summary, item.Waits = "ended "+string(r.Phase)+": "+r.Ending.Message, []Wait{}
		case len(item.Waits) > 0:
			item.Summary = item.Waits[0].line()
		default:
			item.Summary = "nothing waits, and the next decision is due"
		}
		items = append(items, item)
	}
	return items, nil
}
