package harness

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	opsv1alpha1 "github.com/opslog/opslog/apis/operations/v1alpha1"
)

var submitted atomic.Int64

// Submit runs `opslog cluster VERB` on a database without waiting, and returns the op's name.
func (e *Env) Submit(verb string, db Database, flags ...string) string {
	e.T.Helper()
	name := fmt.Sprintf("%s-%d", verb, submitted.Add(1))
	args := append([]string{"cluster", verb, db.Cluster, "--name", name}, flags...)
	if verb != "start" && verb != "stop" && verb != "promote" {
		args = append(args, "--components", db.Component)
	}
	if verb != "start" {
		args = append(args, "--auto-approve")
	}
	e.Opslog(args...)
	return name
}

// SubmitFile creates an OpsRequest with `kubectl create -f` and returns its name.
func (e *Env) SubmitFile(path string) string {
	e.T.Helper()
	return strings.TrimSpace(e.Kubectl("create", "-f", path, "-o", "jsonpath={.metadata.name}"))
}

// Op reads an OpsRequest.
func (e *Env) Op(name string) *opsv1alpha1.OpsRequest {
	e.T.Helper()
	var op opsv1alpha1.OpsRequest
	e.Must(e.Get(name, &op))
	return &op
}

// AwaitOp waits until an op is in a phase. It fails at once if the op ends in another.
func (e *Env) AwaitOp(name string, phase opsv1alpha1.OpsPhase) *opsv1alpha1.OpsRequest {
	e.T.Helper()
	var op *opsv1alpha1.OpsRequest
	e.Eventually(fmt.Sprintf("%s to be %s", name, phase), func() error {
		if op = e.Op(name); op.Status.Phase != phase && !op.Status.Phase.Final() {
			return fmt.Errorf("its status is %+v", op.Status)
		}
		return nil
	})
	if op.Status.Phase != phase {
		e.T.Fatalf("%s ended %s, not %s: %+v", name, op.Status.Phase, phase, op.Status)
	}
	return op
}

// AwaitSucceed waits until an op has succeeded, and checks its progress, such as "3/3".
func (e *Env) AwaitSucceed(name, progress string) *opsv1alpha1.OpsRequest {
	e.T.Helper()
	op := e.AwaitOp(name, opsv1alpha1.OpsSucceed)
	if op.Status.Progress != progress {
		e.T.Errorf("%s succeeded at %s, not %s", name, op.Status.Progress, progress)
	}
	return op
}

// AwaitWait waits until opslog why gives this reason for an op, about an object
// such as "Pod/db-0". An empty object matches any.
func (e *Env) AwaitWait(op, reason, object string) {
	e.T.Helper()
	isAwaited := func(w Wait) bool { return w.Reason == reason && (object == "" || w.Object == object) }
	e.Eventually(fmt.Sprintf("%s to wait for %s %s", op, reason, object), func() error {
		waits, err := e.Why(op)
		if err == nil && !slices.ContainsFunc(waits, isAwaited) {
			return fmt.Errorf("it waits for %+v", waits)
		}
		return err
	})
}
