package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	watchtools "k8s.io/client-go/tools/watch"
	ctrlclient "sigs.k8s.io/controller-runtime/pkg/client"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/explain/printable"
)

type waitFlags struct {
	wait    bool
	timeout time.Duration
}

func (f *waitFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.wait, "wait", false, "show the op's progress and what it waits for, until it ends")
	cmd.Flags().DurationVar(&f.timeout, "timeout", 0, "stop waiting after this long, such as 10m; the op carries on (default never)")
}

func (f *waitFlags) check() error {
	if f.timeout < 0 {
		return errors.New("--timeout must not be negative")
	}
	if f.timeout > 0 && !f.wait {
		return errors.New("--timeout needs --wait")
	}
	return nil
}

func (f *waitFlags) awaitCreated(cmd *cobra.Command, c *connection, created *unstructured.Unstructured) error {
	op := &opsv1.OpsRequest{}
	if err := decode(created, op); err != nil {
		return err
	}
	return f.await(cmd, c, op, opsv1.OpsSucceed)
}

// await follows an op to its end, and fails unless that is the phase wanted.
// It outlasts an API server that goes away, since the op does too.
func (f *waitFlags) await(cmd *cobra.Command, c *connection, op *opsv1.OpsRequest, want opsv1.OpsPhase) error {
	ctx := cmd.Context()
	if f.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.timeout)
		defer cancel()
	}
	w := &follower{cmd: cmd, conn: c, op: op}
	w.observe(op)
	follow, interval := w.watch, time.Second
	if c.site != nil {
		follow, interval = w.askHub, hubPoll
	}
	err := wait.PollUntilContextCancel(ctx, interval, true, func(ctx context.Context) (bool, error) {
		if w.ended() {
			return true, nil
		}
		switch err := follow(ctx); {
		case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
			return false, err
		case err != nil && !w.ended() && ctx.Err() == nil:
			w.say(&w.shownTrouble, "trying again: "+err.Error())
		}
		return w.ended(), nil
	})
	if err != nil && !wait.Interrupted(err) {
		return console.Failed(fmt.Errorf("cannot follow OpsRequest %s, which carries on: %w", op.Name, err))
	}
	return console.Failed(w.verdict(want, ctx.Err()))
}

// A follower prints each change of one op, once.
type follower struct {
	cmd     *cobra.Command
	conn    *connection
	op      *opsv1.OpsRequest // as last seen
	deleted bool
	// atHub says that the hub has had the op.
	atHub bool

	shownState, shownWait, shownTrouble string
}

func (w *follower) ended() bool { return w.deleted || w.op.Status.Phase.Final() }

// watch starts from the last version seen, so that it misses no step, not even of an op that is deleted as soon as it ends.
func (w *follower) watch(ctx context.Context) error {
	options := named(w.op.Name)
	options.ResourceVersion = w.op.ResourceVersion
	watcher, err := w.conn.api.Watch(ctx, &opsv1.OpsRequestList{}, &ctrlclient.ListOptions{Namespace: w.conn.namespace, Raw: &options})
	if err != nil {
		return w.conn.explain(record.KindOpsRequest, err)
	}
	if _, err := watchtools.UntilWithoutRetry(ctx, watcher, w.onEvent); err == nil {
		return nil
	}
	// The version last seen may be too old to watch from, so the op is read afresh.
	var list opsv1.OpsRequestList
	if err := w.conn.list(ctx, record.KindOpsRequest, named(w.op.Name), &list); err != nil {
		return err
	}
	if w.deleted = len(list.Items) == 0; !w.deleted {
		list.Items[0].ResourceVersion = list.ResourceVersion
		w.observe(&list.Items[0])
	}
	return nil
}

func (w *follower) onEvent(event watch.Event) (ended bool, err error) {
	op, ok := event.Object.(*opsv1.OpsRequest)
	if !ok {
		return false, apierrors.FromObject(event.Object)
	}
	w.observe(op)
	w.deleted = w.deleted || event.Type == watch.Deleted
	return w.ended(), nil
}

// askHub passes over an earlier op of the same name, for the result of a command can reach the hub before the op does.
func (w *follower) askHub(ctx context.Context) error {
	found, err := w.conn.site.hub.Objects(ctx, record.Ref{Kind: record.KindOpsRequest, Namespace: w.conn.namespace, Name: w.op.Name})
	if err != nil || len(found.Items) != 1 {
		return err
	}
	latest, op := found.Items[0], &opsv1.OpsRequest{}
	if w.atHub = w.atHub || latest.UID == string(w.op.UID); !w.atHub {
		return nil
	}
	w.deleted = latest.Gone
	if err := json.Unmarshal(latest.Manifest, op); err != nil {
		return err
	}
	w.observe(op)
	return nil
}

func (w *follower) observe(op *opsv1.OpsRequest) {
	if op.UID != w.op.UID {
		w.deleted = true
		return
	}
	w.op, w.shownTrouble = op, ""
	w.say(&w.shownState, stateOf(op))
	if wait := currentWait(op); wait != "" {
		w.say(&w.shownWait, "waiting: "+wait)
	} else {
		w.shownWait = ""
	}
}

func (w *follower) say(shown *string, line string) {
	if *shown != line {
		*shown = line
		notef(w.cmd, "%s  %s  %s", time.Now().Format(time.TimeOnly), w.op.Name, line)
	}
}

func (w *follower) verdict(want opsv1.OpsPhase, stopped error) error {
	op := w.op
	switch {
	case op.Status.Phase == want:
		return nil
	case op.Status.Phase.Final():
		reason, message := explain.Cause(op.Status)
		cause := cmp.Or(message, reason, "no cause was recorded")
		return fmt.Errorf("OpsRequest %s ended %s: %s", op.Name, op.Status.Phase, printable.Line(cause))
	case w.deleted:
		return fmt.Errorf("OpsRequest %s was deleted before it ended; last seen: %s", op.Name, stateOf(op))
	}
	why, state := "interrupted", stateOf(op)
	if errors.Is(stopped, context.DeadlineExceeded) {
		why = "timed out"
	}
	if wait := currentWait(op); wait != "" {
		state += ", waiting: " + printable.Line(wait)
	}
	return fmt.Errorf("%s, but OpsRequest %s carries on; last seen: %s", why, op.Name, state)
}

func stateOf(op *opsv1.OpsRequest) string {
	if op.Status.Phase == "" {
		return "not yet taken up by an engine"
	}
	return string(op.Status.Phase) + " " + cmp.Or(op.Status.Progress, "-/-")
}

func currentWait(op *opsv1.OpsRequest) string {
	wait := meta.FindStatusCondition(op.Status.Conditions, opsv1.ConditionWaiting)
	if wait == nil || wait.Status != metav1.ConditionTrue || op.Status.Phase.Final() {
		return ""
	}
	return wait.Reason + ": " + wait.Message
}
