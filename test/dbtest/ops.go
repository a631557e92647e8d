package dbtest

import (
	"maps"
	"time"

	opsv1alpha1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/harness"
)

// Ops runs ops under a writing client, and checks the members and their data after each.
type Ops struct {
	*Site
	Writer *Writer
	// Submit starts an op, and returns its name.
	Submit func(verb string, db harness.Database, flags ...string) string
}

// Run waits for an op that leaves this many members, and returns its name.
func (o Ops) Run(members int, verb string, flags ...string) string {
	o.T.Helper()
	start := time.Now()
	op := o.Submit(verb, o.Database, flags...)
	o.AwaitOp(op, opsv1alpha1.OpsSucceed)
	took := time.Since(start).Round(time.Second)
	if members > 0 {
		o.Check(o.Writer, members)
	}
	writes, gap := o.Writer.Since(start)
	o.T.Logf("%-12s took %s; %d writes, longest gap %s", op, took, writes, gap)
	return op
}

// Roll runs an op that must replace each of the component's pods.
func (o Ops) Roll(verb string, flags ...string) string {
	o.T.Helper()
	before := o.PodUIDs(o.Database)
	op := o.Run(len(o.ComponentPods()), verb, flags...)
	o.Must(o.Replaced(before))
	return op
}

// Promote runs a switchover, which must move the database's own leader.
func (o Ops) Promote(members int, candidate string) string {
	o.T.Helper()
	op := o.Run(members, "promote", "--candidate", candidate)
	if leader := o.Leader(); leader != candidate {
		o.T.Errorf("%s leads, not %s", leader, candidate)
	}
	return op
}

// OfflineAndOnline takes the last of three members away, and brings it back.
func (o Ops) OfflineAndOnline() {
	o.T.Helper()
	o.Run(2, "scale-in", "--offline-instances", o.Pod(2))
	o.Run(3, "scale-out", "--online-instances", o.Pod(2))
}

// StopAndStart must take the pods away, and keep the claims. It returns the name of the Start.
func (o Ops) StopAndStart(members int) string {
	o.T.Helper()
	claims := o.ClaimUIDs(o.Database)
	o.Run(0, "stop")
	if len(o.Pods(o.Database)) > 0 {
		o.T.Error("pods remain after the stop")
	}
	op := o.Run(members, "start")
	if !maps.Equal(o.ClaimUIDs(o.Database), claims) {
		o.T.Error("the claims have changed")
	}
	return op
}

// ReadBack checks the members once more, and logs how many writes that covers at least.
func (o Ops) ReadBack(members int) {
	o.T.Helper()
	writes := len(o.Writer.Acknowledged())
	o.Check(o.Writer, members)
	o.T.Logf("read back %d acknowledged writes", writes)
}
