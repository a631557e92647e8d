package faults

import (
	"syscall"
	"testing"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox/node"
)

func TestAFailoverRepeatsNoNotification(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	s := newSite(t)
	receiver := s.NewReceiver()
	s.startPair(s.startCluster())
	for _, en := range s.engines {
		s.Must(en.Stop())
		en.options.Args = append(en.options.Args, "--notify", receiver.URL, "--metrics-listen", "127.0.0.1:0")
		s.start(en)
	}
	s.Create(harness.Etcd)
	s.Kubectl("annotate", "cluster", "meta", "opslog.io/needs-person-after=CrashLoop=1s")
	cure := s.Fault(node.Fault{Kind: node.CrashLoop, Name: harness.Etcd.Pod(2)})
	const crash, failed = "needs-person meta CrashLoop", "op-failed meta typo ValidateFailed"
	receiver.Await(crash)

	first, second := s.pair()
	s.AwaitNoted(first.Engine, 1)
	first.Kill()
	s.AwaitOp(s.Request("typo", "meta", "type: Restart, restart: [{componentName: typo}]"), opsv1.OpsFailed)
	receiver.Await(crash, failed)
	s.AwaitNoted(second.Engine, 1)

	// One that was only frozen wakes up with the cause still open in its memory.
	s.start(first)
	s.Must(second.Signal(syscall.SIGSTOP))
	s.active(first)
	cure()
	s.Must(second.Signal(syscall.SIGCONT))
	s.AwaitNoted(first.Engine, 1)
	s.awaitHealthy()
	s.AwaitNoted(second.Engine, 1)
	receiver.Await(crash, failed, "resolved meta CrashLoop")
}
