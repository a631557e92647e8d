// Package dryrun says what an op would do, by running the real planners on
// the model of Kubernetes, and works out the op that would reverse one. It
// changes nothing. Its types are the JSON of the HTTP API and of -o json.
// It is not a supported API.
package dryrun

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/plan/control"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/ops"
	"github.com/opslog/opslog/executor/plan/workload"
	"github.com/opslog/opslog/store"
)

// Plan is what an op would do from now on, if every pod came up.
type Plan struct {
	Namespace string        `json:"namespace"`
	Name      string        `json:"name"`
	Type      opsv1.OpsType `json:"type"`
	Cluster   string        `json:"cluster"`
	// ClusterUID tells this Cluster from one of the same name elsewhere.
	ClusterUID string `json:"clusterUID"`
	// Forecast says that KubeBlocks makes the pods, so the steps after the edit are those that opslog would take in its place.
	Forecast bool `json:"forecast"`
	// Failure says why the op would fail or never end. The steps are then those up to that point.
	Failure string `json:"failure,omitempty"`
	// Behind lists the ops that it would wait for, and Aborts those that it would override.
	Behind        []string         `json:"behind"`
	Aborts        []string         `json:"aborts"`
	Changes       []explain.Change `json:"changes"`
	Steps         []Step           `json:"steps"`
	Members       []Members        `json:"members"`
	DeletedClaims []string         `json:"deletedClaims"`
	// Estimate is absent if no op of this type has succeeded on the Cluster.
	Estimate *Estimate `json:"estimate,omitempty"`
	Warnings []Warning `json:"warnings"`
	GitOps   *GitOps   `json:"gitOps,omitempty"`
	explain.Clock
}

// Step is one call that the op would make.
type Step struct {
	// Verb is a step's verb or, for a lifecycle action, its name. Object is Kind/name.
	Verb   string `json:"verb"`
	Object string `json:"object"`
	Why    string `json:"why"`
	// After lists the controls that it would wait for.
	After []Hold `json:"after,omitempty"`
	// Leadership says how it moves leadership, if it does.
	Leadership string `json:"leadership,omitempty"`
	// Up counts the members of its component that serve just after it. It is absent for a step on no member.
	Up *int `json:"up,omitempty"`
}

// Hold is a wait for a control.
type Hold struct {
	Reason record.Reason `json:"reason"`
	Detail string        `json:"detail"`
}

// Members counts the members of one component or shard that serve: at first, at the worst moment, and at the end.
type Members struct {
	Component string `json:"component"`
	Before    int    `json:"before"`
	Least     int    `json:"least"`
	After     int    `json:"after"`
}

// Warning is something to know before the op is submitted.
type Warning struct {
	Kind string `json:"kind"`
	Text string `json:"text"`
}

// The kinds of warning. The first two also make the plan a Failure.
const (
	WarnQuota    = "Quota"
	WarnNoNode   = "NoNode"
	WarnDown     = "MemberDown"
	WarnGitOps   = "GitOps"
	WarnTimeout  = "Timeout"
	WarnControls = "Controls"
	WarnUnknown  = "Unknown"
	WarnData     = "Data"
)

func (p *Plan) warnf(kind, format string, args ...any) {
	if w := (Warning{kind, fmt.Sprintf(format, args...)}); !slices.Contains(p.Warnings, w) {
		p.Warnings = append(p.Warnings, w)
	}
}

// A Check can refuse the op, as it would be planned, before anything that it names is read.
type Check func(*opsv1.OpsRequest) error

// OfRequest plans an op that has not been submitted, given as JSON. A namespace that is given must be the op's.
func OfRequest(
	ctx context.Context, views *store.Store, namespace string, manifest []byte, clock explain.Clock, checks ...Check,
) (Plan, error) {
	return of(ctx, views, clock, checks, func(tx *store.Tx) (*record.Object, error) { return newOp(tx, namespace, manifest, clock.Now) })
}

// OfOp plans what is left of an op that is unfinished.
func OfOp(ctx context.Context, views *store.Store, subject explain.Subject, clock explain.Clock, checks ...Check) (Plan, error) {
	return of(ctx, views, clock, checks, func(tx *store.Tx) (*record.Object, error) {
		row, request, err := findOp(tx, subject)
		if err != nil {
			return nil, err
		}
		if row.Phase.Final() || row.Gone {
			return nil, explain.Invalid("op %s has ended; opslog timeline shows what it did", row.Name)
		}
		return request, nil
	})
}

func findOp(tx *store.Tx, subject explain.Subject) (*store.OpRow, *record.Object, error) {
	if subject.Op == "" {
		return nil, nil, explain.Invalid("name an op")
	}
	row, _, err := subject.Resolve(tx)
	if err != nil {
		return nil, nil, err
	}
	r, err := tx.Record(row.Request)
	if err != nil {
		return nil, nil, err
	}
	if r.Object().Unreadable != nil {
		return nil, nil, explain.Invalid("op %s cannot be read: %s", row.Name, r.Object().Unreadable)
	}
	return row, r.Object(), nil
}

type findFunc = func(*store.Tx) (*record.Object, error)

func of(ctx context.Context, views *store.Store, clock explain.Clock, checks []Check, find findFunc) (Plan, error) {
	var in *input
	err := views.Read(func(tx *store.Tx) error {
		op, err := find(tx)
		for _, check := range checks {
			if err == nil {
				err = check(record.As[opsv1.OpsRequest](op))
			}
		}
		if err == nil {
			in, err = load(tx, op)
		}
		return err
	})
	if err != nil {
		return Plan{}, err
	}
	return in.plan(ctx, clock)
}

func (in *input) plan(ctx context.Context, clock explain.Clock) (Plan, error) {
	p := Plan{
		Namespace: in.op.Namespace, Name: in.op.Name, Type: in.spec.Type, Cluster: in.op.Cluster,
		Clock: clock, Forecast: in.epoch.Mode != record.ModeStandalone,
		Behind: []string{}, Aborts: []string{}, Changes: []explain.Change{}, Steps: []Step{},
		Members: []Members{}, DeletedClaims: []string{}, Warnings: []Warning{},
	}
	observing := in.epoch.Mode == record.ModeObserve
	v, err := in.view()
	if err != nil {
		return p, err
	}
	if observing {
		v.Epoch.Mode = record.ModeOperate
	}
	d, l := draft.New(v, clock.Now), layout.Resolve(v)
	var pods *workload.Planner
	if l != nil {
		if p.ClusterUID = l.Object.UID; size(l) > maxMembers {
			return p, errTooLarge
		}
		if !p.Forecast {
			pods = workload.New(d, l)
		}
	}
	outlook := ops.New(d, l, pods).Outlook(in.op.UID)
	p.Behind = append(p.Behind, outlook.Behind...)
	p.Behind = append(p.Behind, slices.DeleteFunc(in.awaited, sets.New(outlook.Behind...).Has)...)
	if observing {
		outlook.Unhonoured, outlook.Blockers = nil, nil
		in.warnOfIgnoredControls(&p, l)
	}
	misspelt, unmodelled := control.Check(record.KindOpsRequest, in.op.Annotations), outlook.Declined != nil || ops.NeedsKubeBlocks(in.spec)
	unmodelled = unmodelled || ops.RestoresMembers(in.spec)
	switch refusal := cmp.Or(in.refusal, misspelt, outlook.Refusal, outlook.Unhonoured, outlook.Declined); {
	case observing && unmodelled:
		return p, explain.Invalid("KubeBlocks runs this %s op in a way that opslog does not model, so it has no plan", in.spec.Type)
	case refusal != nil:
		p.Failure = refusal.Error()
		return p, nil
	case p.Forecast && in.started():
		return p, explain.Invalid("op %s is under way, and beside KubeBlocks only an op that has not begun has a plan; opslog why shows where it stands",
			in.op.Name)
	case outlook.Outline != nil:
		p.outline(outlook)
		return p, nil
	case outlook.Creates != nil:
		p.Steps = append(p.Steps, Step{Verb: string(record.VerbCreate), Object: outlook.Creates.String(),
			Why: "KubeBlocks' controller for it does the work", After: blockers(outlook.Blockers)})
		in.estimate(&p, 1, 0)
		return p, nil
	}
	warnOfDownMembers(&p, d, l)
	if in.spec.Type == opsv1.TypeReconfiguring {
		p.warnf(WarnUnknown, "the plan takes the parameters to be valid and new: the op checks them against the addon's schema "+
			"before it changes anything, and replaces no pod if the files stay the same")
	}
	for _, caveat := range outlook.Caveats {
		p.warnf(WarnUnknown, "%s", strings.TrimSuffix(caveat, "."))
	}
	return p, in.forward(ctx, &p, l, clock.Now)
}

func blockers(waits []record.Wait) (all []Hold) {
	for _, w := range waits {
		switch w.Reason {
		case record.ReasonOutsideWindow:
			all = append(all, Hold{w.Reason, "the window of " + w.Object + "; continues at " + w.Facts["opens"]})
		case record.ReasonScheduled:
			all = append(all, Hold{w.Reason, "its time, " + w.Facts["at"]})
		case record.ReasonAwaitingApproval:
			all = append(all, Hold{w.Reason, "the approval of another user"})
		case record.ReasonPaused:
			all = append(all, Hold{w.Reason, "opslog resume"})
		case record.ReasonSoaking:
			all = append(all, Hold{w.Reason, "the soak of " + w.Object})
		}
	}
	return all
}
