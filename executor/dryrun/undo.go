package dryrun

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/ops"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/fields"
)

// Undo is the op that reverses another, or the reason why there is none.
type Undo struct {
	Namespace string `json:"namespace"`
	Op        string `json:"op"`
	// Refusal is empty if Request can be submitted.
	Refusal string `json:"refusal,omitempty"`
	// With a refusal, Unfinished says that the op has to end first, and Unchanged that there is nothing to put back.
	Unfinished bool `json:"unfinished,omitempty"`
	Unchanged  bool `json:"unchanged,omitempty"`
	// Request is the manifest of an OpsRequest, and Plan is its plan.
	Request map[string]any `json:"request,omitempty"`
	Plan    *Plan          `json:"plan,omitempty"`
}

// A past is an op that is to be reversed.
type past struct {
	ops.Past
	row     *store.OpRow
	inverse ops.Inverse
}

// A refusal is an answer, and no failure to give one.
type refusal struct{ error }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// UndoOptions is what a user may add to the inverse.
type UndoOptions struct {
	Force       bool
	Annotations map[string]string
}

// Reverse works out the inverse of an op, and plans it.
func Reverse(ctx context.Context, views *store.Store, subject explain.Subject, options UndoOptions, clock explain.Clock) (Undo, error) {
	var u Undo
	var was past
	var in *input
	err := views.Read(func(tx *store.Tx) error {
		row, request, err := findOp(tx, subject)
		if err != nil {
			return err
		}
		u.Namespace, u.Op = row.Cluster.Namespace, row.Name
		was.row, was.Spec = row, &record.As[opsv1.OpsRequest](request).Spec
		if err := was.load(tx); err != nil {
			return err
		}
		manifest, err := was.request(tx, options)
		if err != nil {
			u.Unfinished, u.Unchanged = was.mustEnd(), was.leftNothing()
			return err
		}
		op, err := newOp(tx, u.Namespace, manifest, clock.Now)
		if err != nil {
			return err
		}
		u.Request = draft.AsFields(manifest)
		in, err = load(tx, op)
		return err
	})
	if err == nil {
		u.Plan = &Plan{}
		if *u.Plan, err = in.plan(ctx, clock); err == nil {
			err = was.check(u.Plan)
		}
	}
	if no, refused := errors.AsType[refusal](err); refused {
		u.Refusal, u.Request, err = no.Error(), nil, nil
	}
	return u, err
}

func (p *past) load(tx *store.Tx) error {
	v, err := tx.View(p.row.Cluster)
	if err != nil {
		return err
	}
	if p.Now = layout.Resolve(v); p.Now == nil || p.Now.Deleting() {
		return refuse("Cluster %s no longer exists", p.row.Cluster.Name)
	}
	if p.row.State != 0 {
		r, err := tx.Record(p.row.State)
		if err != nil {
			return err
		}
		p.State = *replay.StateIn(r, p.row.UID)
	}
	if p.Now.Object.Created.After(p.row.Created) && !p.row.Created.IsZero() {
		return refuse("it ran on an earlier Cluster of the name %s", p.row.Cluster.Name)
	}
	entry, _ := tx.Audit(p.row.First)
	if len(entry.Edits) == 0 {
		return nil
	}
	edit, _ := tx.Audit(entry.Edits[0])
	before, err := tx.Record(edit.Before)
	if err != nil {
		return err
	}
	after, err := tx.Record(entry.Edits[len(entry.Edits)-1])
	if err != nil {
		return err
	}
	if p.Before, p.After = before.Object(), after.Object(); p.After.UID != p.Now.Object.UID {
		return refuse("it ran on an earlier Cluster of the name %s", p.row.Cluster.Name)
	}
	if p.Before.Unreadable != nil {
		return refuse("the Cluster as it was cannot be read: %w", p.Before.Unreadable)
	}
	return nil
}

// request returns the manifest of the op that reverses this one.
func (p *past) request(tx *store.Tx, options UndoOptions) (manifest []byte, err error) {
	if err := p.Check(); err != nil {
		return nil, refusal{err}
	}
	if err := p.conflict(tx); err != nil {
		return nil, err
	}
	if p.inverse, err = p.Inverse(); err != nil {
		return nil, refusal{err}
	}
	spec := p.inverse.Spec
	// An op that did not succeed has left the Cluster Updating, in which no other would start. So has one whose pods failed later.
	updating := p.row.Phase != opsv1.OpsSucceed || p.Now.Cluster.Status.Phase == appsv1.ClusterUpdating
	spec.Force = options.Force || updating
	spec.EnqueueOnForce = !options.Force && updating && p.row.Phase.Final()
	annotations := labels.Merge(options.Annotations, p.inverse.Filled.Annotations())
	annotations[apis.AnnotationUndoOf] = p.row.Name
	manifest, err = json.Marshal(&opsv1.OpsRequest{
		TypeMeta: metav1.TypeMeta{APIVersion: opsv1.GroupVersion.String(), Kind: string(record.KindOpsRequest)},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: p.row.Cluster.Namespace, GenerateName: fmt.Sprintf("undo-%.50s-", strings.ReplaceAll(p.row.Name, ".", "-")),
			Labels: map[string]string{apis.LabelInstance: spec.ClusterName, apis.LabelManagedBy: apis.ManagedBy}, Annotations: annotations,
		},
		Spec: spec,
	})
	if record.DigestPattern.Match(manifest) {
		return nil, refuse("it would need a value that looked like a secret, and so is not in the log")
	}
	return manifest, err
}

// reversible reports whether an op of this type can be undone at all.
func (p *past) reversible() bool {
	done := ops.Past{Spec: p.Spec, After: p.Now.Object}
	done.State.Status.Phase = opsv1.OpsSucceed
	return done.Check() == nil
}

// mustEnd reports whether the op cannot be undone while it lasts, and may be afterwards.
func (p *past) mustEnd() bool {
	lasts := !p.row.Phase.Final() && !p.row.Gone && p.row.Phase != opsv1.OpsCancelling
	return lasts && p.reversible() && p.Check() != nil
}

// leftNothing reports whether the Cluster's spec has none of the op's changes, nor will get them.
func (p *past) leftNothing() bool {
	switch phase := p.row.Phase; {
	case !p.reversible() || p.mustEnd():
		return false
	case phase == opsv1.OpsCancelled || phase == opsv1.OpsCancelling:
		return true
	case p.After == nil:
		return phase != opsv1.OpsSucceed
	}
	now := fields.Leaves(p.Now.Object)
	return !slices.ContainsFunc(p.changes(), func(c fields.Change) bool { return !fields.Same(c.Field, now["spec."+c.Field], c.From) })
}

func (p *past) changes() []fields.Change {
	if p.After == nil {
		return nil
	}
	return slices.DeleteFunc(fields.SpecChanges(p.Before, p.After), func(c fields.Change) bool { return !p.Edits(c.Field) })
}

// conflict refuses to overwrite what someone has changed since.
func (p *past) conflict(tx *store.Tx) error {
	now := fields.Leaves(p.Now.Object)
	for _, c := range p.changes() {
		value := now["spec."+c.Field]
		if fields.Same(c.Field, value, c.To) {
			continue
		}
		edit, _ := tx.Audit(tx.AuditedCluster(p.row.Cluster).Fields[c.Field].Entry)
		who := "an edit by " + cmp.Or(edit.Actor.Name, "someone")
		if op, found := tx.Audit(edit.Op); found {
			who = "the op " + op.Name
		}
		return refuse("a later change conflicts: %s made %s", who, explain.Shown(c.Field, c.To, value))
	}
	return nil
}

// check holds the inverse to its plan, which has to put back each field that the op changed, and touch no other.
func (p *past) check(plan *Plan) error {
	if plan.Failure != "" {
		return refuse("its inverse would fail: %s", plan.Failure)
	}
	// Shards go in order of name, not of age.
	for _, name := range plan.DeletedClaims {
		if claim := p.Now.View.Get(record.KindClaim, name); claim != nil && claim.Created.Before(p.row.Created) {
			return refuse("its inverse would delete the claim %s, which is older than the op", name)
		}
	}
	if p.inverse.Caveat != "" {
		plan.warnf(WarnData, "%s", p.inverse.Caveat)
	}
	var wanted []explain.Change
	for _, c := range p.changes() {
		if !p.stays(c.Field) {
			wanted = append(wanted, explain.Shown(c.Field, c.To, c.From))
		}
	}
	planned := slices.DeleteFunc(slices.Clone(plan.Changes), func(c explain.Change) bool { return !p.Edits(c.Field) || p.stays(c.Field) })
	if !slices.EqualFunc(wanted, planned, func(a, b explain.Change) bool {
		return a.Field == b.Field && fields.Same(a.Field, a.From, b.From) && fields.Same(a.Field, a.To, b.To)
	}) {
		if len(plan.Behind) > 0 {
			return refuse("a later change conflicts: the op %s is unfinished, and changes the same fields", strings.Join(plan.Behind, ", "))
		}
		return refuse("no op puts the spec back as it was: that takes %v, and its inverse would make %v", wanted, planned)
	}
	return nil
}

func (p *past) stays(field string) bool {
	return slices.ContainsFunc(p.inverse.Stays, func(part string) bool { return strings.Contains(field, part) })
}
