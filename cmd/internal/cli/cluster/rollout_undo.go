package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/dryrun"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/explain/printable"
)

// A rolloutUndo works out and submits the rollout that reverses another.
type rolloutUndo struct {
	*undoFlags
	cmd      *cobra.Command
	source   *source.Source
	original *span
	controls map[string]string
	// annotations are those of the new rollout.
	annotations map[string]string
}

// An inverse is a rollout of the ops that reverse those of another. It goes the other way, so the last Cluster to change is the first.
type inverse struct {
	*rollout
	// unfinished holds the ops that must be aborted before their inverses can be worked out.
	unfinished []siteOp
	// refused holds a line for each Cluster that was changed and cannot be put back.
	refused []string
}

type siteOp struct {
	conn *connection
	name string
}

func (f *undoFlags) undoRollout(cmd *cobra.Command, s *source.Source, name string, controls map[string]string) error {
	if f.source.From != "" {
		return errors.New("the undo of a rollout needs an engine or a hub, and not --from")
	}
	original, err := f.findRollout(cmd, s, name)
	if err = cmp.Or(err, f.checkPace()); err != nil {
		return err
	}
	original.noteOtherSites(cmd)
	u := &rolloutUndo{undoFlags: f, cmd: cmd, source: s, original: original, controls: controls, annotations: takePause(controls)}
	u.annotations[apis.AnnotationUndoOf] = name
	f.name = cmp.Or(f.name, fmt.Sprintf("undo-%.50s-%s", strings.ReplaceAll(name, ".", "-"), rand.String(5)))
	if !cmd.Flags().Changed("batch") {
		f.batch = original.largestBatch()
	}
	shown, err := u.workOut()
	if err != nil {
		return err
	}
	if f.plan {
		return cmp.Or(shown.showPlan(f.source.Output == "json"), shown.incomplete())
	}
	if len(shown.refused) > 0 && shown.size()+len(shown.unfinished) == 0 {
		return errors.Join(shown.incomplete(), errors.New("nothing was changed; opslog rollout abort only stops the rollout"))
	}
	return u.carryOut(shown)
}

func (s *span) largestBatch() int32 {
	largest := int32(1)
	for _, l := range s.present() {
		sizes := map[int32]int32{}
		for _, t := range l.rollout.Status.Targets {
			if t.Batch > 0 {
				sizes[t.Batch]++
				largest = max(largest, sizes[t.Batch])
			}
		}
	}
	return largest
}

// findRollout looks at every site of a hub, or else in the cluster of the kubeconfig.
func (f *undoFlags) findRollout(cmd *cobra.Command, s *source.Source, name string) (*span, error) {
	var conns []*connection
	var sites []string
	if atHub, err := isHub(cmd.Context(), s); err != nil {
		return nil, err
	} else if atHub {
		if conns, err = connectSites(cmd, s.Client, nil, s.Namespace); err != nil {
			return nil, err
		}
		sites = strings.Fields(s.Site)
	} else {
		c, err := connect(f.source.Kube())
		if err != nil {
			return nil, err
		}
		conns = append(conns, c.in(s.Namespace))
	}
	return findSpan(cmd.Context(), conns, name, sites)
}

func isHub(ctx context.Context, s *source.Source) (bool, error) {
	sites, err := s.Sites(ctx)
	return sites.Hub, err
}

func (u *rolloutUndo) workOut() (*inverse, error) {
	back := &inverse{rollout: newRollout(u.cmd, "Undo", u.name, u.original.namespace, u.spec())}
	back.annotations = u.annotations
	for i, l := range slices.Backward(u.original.legs) {
		switch status := l.status(); {
		case i > u.original.turn() && !slices.ContainsFunc(status.Targets, hasOp):
			continue
		case l.rollout == nil:
			back.refused = append(back.refused, fmt.Sprintf("site %s: %s", l.site, status.Message))
			continue
		case status.Stale != "":
			// No site would start until this one had its part.
			back.refused = append(back.refused, fmt.Sprintf("site %s is %s; run undo again once it is back", l.site, status.Stale))
			continue
		}
		p := &part{conn: l.conn}
		for _, changed := range slices.Backward(l.rollout.Status.Targets) {
			if !hasOp(changed) {
				continue
			}
			// Whoever may write the status must not get another op aborted and reversed with this user's rights.
			changed.OpName = opslogv1.OpName(l.rollout.Name, string(l.rollout.UID), changed.Namespace, changed.ClusterName)
			t, err := u.reverse(back, l.conn.in(changed.Namespace), changed)
			if err != nil {
				return nil, err
			}
			p.targets = append(p.targets, t)
		}
		if len(p.targets) > 0 {
			back.parts = append(back.parts, p)
		}
	}
	return back, nil
}

// reverse returns a target with the inverse of its op, or one that is left out.
func (u *rolloutUndo) reverse(back *inverse, c *connection, changed opslogv1.Target) (*target, error) {
	t := &target{Key: record.Key{Namespace: changed.Namespace, Name: changed.ClusterName}}
	engine := u.source.Client
	if c.site != nil {
		engine = c.site.hub
	}
	undo, err := engine.Undo(u.cmd.Context(), explain.Subject{Namespace: t.Namespace, Op: changed.OpName}, u.force, u.controls)
	if client.IsNotFound(err) {
		aboutToBeMade := changed.Phase == opslogv1.TargetRunning && changed.OpUID == ""
		undo = dryrun.Undo{Refusal: "the log has no op " + changed.OpName, Unchanged: aboutToBeMade}
	} else if err != nil {
		return nil, err
	}
	switch {
	case undo.Unfinished:
		t.leftOut = "its op is aborted first, and then reversed if it has changed anything"
		back.unfinished = append(back.unfinished, siteOp{c, changed.OpName})
	case undo.Unchanged:
		t.leftOut = undo.Refusal
	case undo.Refusal != "":
		t.leftOut = "it cannot be put back: " + undo.Refusal
		back.refused = append(back.refused, fmt.Sprintf("%s%s: %s", t.Key, c.atSite(), undo.Refusal))
	default:
		t.op, t.plan = &unstructured.Unstructured{Object: undo.Request}, undo.Plan
		// A Cluster that the change has broken may be Running now, and Updating at its turn. The op still keeps to the queue.
		if spec, ok := undo.Request["spec"].(object); ok && spec["force"] != true {
			spec["force"], spec["enqueueOnForce"] = true, true
		}
		return t, sameCluster(*undo.Plan, types.UID(changed.ClusterUID))
	}
	return t, nil
}

// incomplete fails if something stays changed.
func (back *inverse) incomplete() error {
	if len(back.refused) == 0 {
		return nil
	}
	lines := texts(back.refused, printable.Line)
	return console.Failed(errors.New("this cannot be undone:\n  " + strings.Join(lines, "\n  ")))
}

func (back *inverse) requests() (all []object) {
	for _, p := range back.parts {
		for _, t := range p.changed() {
			all = append(all, object{"site": p.conn.siteName(), "op": t.op.Object, "claims": t.plan.DeletedClaims})
		}
	}
	return all
}

func (u *rolloutUndo) carryOut(shown *inverse) error {
	if err := u.agree(shown); err != nil {
		return err
	}
	back, err := u.stopOriginal()
	if err != nil {
		return console.Failed(fmt.Errorf("nothing was put back yet; run undo again: %w", err))
	}
	if back.size() == 0 {
		console.Linef(u.cmd.OutOrStdout(), "\nRollout %s has ended, and there is nothing to put back.", u.original.name)
		return back.incomplete()
	}
	// The original may have gone on while the user read.
	if !reflect.DeepEqual(back.requests(), shown.requests()) {
		notef(u.cmd, "Rollout %s has ended. This is what it leaves to put back:", u.original.name)
		if err := u.agree(back); err != nil {
			return fmt.Errorf("rollout %s stays aborted, and otherwise: %w", u.original.name, err)
		}
	}
	manifests, err := back.manifests()
	if err = cmp.Or(err, back.check(manifests, "none")); err != nil {
		return err
	}
	if err := back.create(manifests, false); err != nil {
		return err
	}
	console.Linef(u.cmd.OutOrStdout(), "")
	if err = back.announce(); err == nil && u.wait {
		err = back.await(manifests, u.timeout)
	}
	return errors.Join(err, back.incomplete())
}

// agree shows the plan, and asks.
func (u *rolloutUndo) agree(back *inverse) error {
	for _, p := range back.busy() {
		if p.conn.site != nil {
			if err := p.conn.site.prepare(); err != nil {
				return err
			}
		}
	}
	if err := back.printPlan(back.plan()); err != nil || u.autoApprove {
		return err
	}
	what := "Put back " + explain.Count(back.size()+len(back.unfinished), "Cluster")
	if len(u.original.unfinished()) > 0 {
		what += ", after aborting the rollout"
	}
	return confirm(u.cmd, what, u.original.name)
}

// stopOriginal ends the rollout and the ops that are in the way, and returns what is then to be put back.
func (u *rolloutUndo) stopOriginal() (*inverse, error) {
	reason := "it is undone by rollout " + u.name
	if err := u.abortOriginal(reason); err != nil {
		return nil, err
	}
	back, err := u.workOut()
	if err != nil || len(back.unfinished) == 0 {
		return back, err
	}
	for _, op := range back.unfinished {
		if err := op.abort(u.cmd.Context(), reason); err != nil {
			return nil, fmt.Errorf("abort op %s%s: %w", op.name, op.conn.atSite(), err)
		}
	}
	err = wait.PollUntilContextTimeout(u.cmd.Context(), rolloutPoll, confirmTimeout, true, func(context.Context) (bool, error) {
		back, err = u.workOut()
		return err == nil && len(back.unfinished) == 0, err
	})
	if wait.Interrupted(err) {
		return nil, errors.New("an op that was asked to abort has not ended")
	}
	return back, err
}

// abortOriginal does without a later site that is away. That cannot start, since the site before it will never succeed.
func (u *rolloutUndo) abortOriginal(reason string) error {
	s := u.original
	if len(s.unfinished()) == 0 {
		return nil
	}
	err := (&rolloutSteering{span: s, cmd: u.cmd, timeout: confirmTimeout}).abort(reason)
	if err == nil || len(s.legs) == 1 {
		return err
	}
	ended := func(l *leg) bool { return l != s.legs[s.turn()] || l.rollout != nil && l.phase().Final() }
	if s.until(u.cmd.Context(), link.Timeout, ended) != nil {
		return err
	}
	notef(u.cmd, "Warning: the rollout has ended, though not every site has its abort: %v", err)
	return nil
}

func (o siteOp) abort(ctx context.Context, reason string) error {
	op := &opsv1.OpsRequest{}
	if err := o.conn.get(ctx, record.KindOpsRequest, o.name, op); err != nil {
		return err
	}
	abort := link.Command{Verb: record.CommandAbort, UID: string(op.UID), Reason: reason}
	if site := o.conn.site; site != nil {
		err := site.prepare()
		if err == nil {
			_, err = site.send(ctx, op, op.Spec.ClusterName, abort)
		}
		return err
	}
	return o.conn.writeAnnotations(ctx, record.KindOpsRequest, op, abort.Annotations(nil))
}
