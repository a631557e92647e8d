package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/cmd/internal/cli/term"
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

// await follows an op to its end, and fails unless that is the phase wanted.
// It outlasts an API server that goes away, since the op does too.
func (f *waitFlags) await(cmd *cobra.Command, c *connection, raw *unstructured.Unstructured, want opsv1.OpsPhase) error {
	ctx := cmd.Context()
	if f.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.timeout)
		defer cancel()
	}
	op, err := opsKind.decode(raw)
	if err != nil {
		return err
	}
	w := &follower{cmd: cmd, conn: c, op: op}
	w.observe(op)
	for !w.ended() && ctx.Err() == nil {
		err := w.follow(ctx)
		if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			return term.Failed(fmt.Errorf("cannot follow OpsRequest %s, which carries on: %w", op.Name, err))
		}
		if w.ended() || ctx.Err() != nil {
			break
		}
		if err != nil {
			w.say(&w.shownTrouble, "trying again: "+opsKind.explain(c, err).Error())
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
	return term.Failed(w.verdict(want, ctx.Err()))
}

// A follower prints each change of one op, once.
type follower struct {
	cmd     *cobra.Command
	conn    *connection
	op      *opsv1.OpsRequest // as last seen
	deleted bool

	shownState, shownWait, shownTrouble string
}

func (w *follower) ended() bool { return w.deleted || w.op.Status.Phase.Final() }

// follow watches from the last version seen, so that it misses no step, not
// even of an op that is deleted as soon as it ends.
func (w *follower) follow(ctx context.Context) error {
	watcher, err := opsKind.in(w.conn).Watch(ctx, metav1.ListOptions{
		FieldSelector:   fields.OneTermEqualSelector("metadata.name", w.op.Name).String(),
		ResourceVersion: w.op.ResourceVersion,
	})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		raw, ok := event.Object.(*unstructured.Unstructured)
		if !ok || event.Type == watch.Error {
			break
		}
		op, err := opsKind.decode(raw)
		if err != nil {
			return err
		}
		w.observe(op)
		if w.deleted = w.deleted || event.Type == watch.Deleted; w.ended() {
			return nil
		}
	}
	return w.catchUp(ctx)
}

// catchUp reads the op afresh, for the version last seen may be too old to watch from.
func (w *follower) catchUp(ctx context.Context) error {
	list, err := opsKind.in(w.conn).List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("metadata.name", w.op.Name).String(),
	})
	if err != nil {
		return err
	}
	if w.deleted = len(list.Items) == 0; w.deleted {
		return nil
	}
	op, err := opsKind.decode(&list.Items[0])
	if err != nil {
		return err
	}
	op.ResourceVersion = list.GetResourceVersion()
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
		return fmt.Errorf("OpsRequest %s ended %s: %s", op.Name, op.Status.Phase, printable.Line(cause(op)))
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

// cause is why an op ended as it did.
func cause(op *opsv1.OpsRequest) string {
	for _, condition := range slices.Backward(op.Status.Conditions) {
		if condition.Type != opsv1.ConditionWaiting {
			return cmp.Or(condition.Message, condition.Reason)
		}
	}
	return "no cause was recorded"
}
