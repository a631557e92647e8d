package databases

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	opsv1alpha1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/dbtest"
)

// A failover is a MySQL pair whose first primary has acknowledged writes that the second lacks.
type failover struct {
	*site
	w           *dbtest.Writer
	former, now string
	stranded    []int
	// read is how much of the former primary's log has been matched.
	read int
}

func diverge(s *site) *failover {
	f := &failover{site: s, w: s.Create(2), former: s.Pod(0), now: s.Pod(1)}
	f.sql(f.now, "STOP REPLICA IO_THREAD")
	// The first may have been under way.
	f.w.AwaitWrite(s.T)
	f.w.AwaitWrite(s.T)
	return f
}

func (f *failover) sql(pod, statement string) []string {
	f.T.Helper()
	rows, err := dbtest.Query[string](f.T.Context(), f.DB.(dbtest.MySQL), pod, statement, 0)
	f.Must(err)
	return rows
}

// promote does as the manual says. The former primary must be out of reach.
func (f *failover) promote() {
	f.T.Helper()
	f.sql(f.now, "STOP REPLICA")
	held, err := f.DB.Keys(f.T.Context(), f.now)
	f.Must(err)
	if f.stranded = dbtest.Lacking(held, f.w.Acknowledged()); len(f.stranded) == 0 {
		f.T.Fatal("the replica has every write")
	}
	f.sql(f.now, "RESET REPLICA ALL")
	f.checkServed()
}

// checkServed waits until the promoted member takes writes. It must hold all but the stranded ones.
func (f *failover) checkServed() {
	f.T.Helper()
	f.Eventually(f.now+" alone to be in the Service", func() error {
		if pods, err := f.Endpoints(f.T.Context()); !slices.Equal(pods, []string{f.now}) {
			return fmt.Errorf("it has %v (%w)", pods, err)
		}
		return nil
	})
	acknowledged := f.w.AwaitWrite(f.T)
	held, err := f.DB.Keys(f.T.Context(), f.now)
	f.Must(err)
	if lost := dbtest.Lacking(f.stranded, dbtest.Lacking(held, acknowledged)); len(lost) > 0 {
		f.T.Fatalf("%s lacks %d writes that were acknowledged since its promotion, from %d", f.now, len(lost), lost[0])
	}
}

// awaitRefusal waits until the former primary says why it does not serve. It must never be writable meanwhile.
func (f *failover) awaitRefusal(words string) {
	f.T.Helper()
	f.Eventually(f.former+" to say "+words, func() error {
		answer, err := dbtest.Query[int](f.T.Context(), f.DB.(dbtest.MySQL), f.former, "SELECT @@read_only", 0)
		if err == nil && answer[0] == 0 {
			f.T.Fatalf("%s has made itself writable", f.former)
		}
		log := f.node.Log(f.former, f.Component)
		i := strings.Index(log[min(f.read, len(log)):], words)
		if i < 0 || err != nil {
			return fmt.Errorf("it has not (%w)", err)
		}
		f.read += i + len(words)
		return nil
	})
}

func (s *site) awaitStatus(words string) {
	s.T.Helper()
	s.Eventually("the Cluster's status to say "+words, func() error {
		if message := s.Cluster(s.Database).Status.Message; !strings.Contains(message, words) {
			return fmt.Errorf("it says %q", message)
		}
		return nil
	})
}

// replayStranded does as the manual says: it runs on the primary what only the former one has.
func (f *failover) replayStranded() {
	f.T.Helper()
	run := func(program, pod string, input []byte, args ...string) []byte {
		ip, err := f.node.Resolve(pod)
		f.Must(err)
		cmd := exec.CommandContext(f.T.Context(), f.programs.Path("mysql", program), append([]string{"--no-defaults", "-uroot", "-h", ip}, args...)...)
		cmd.Env, cmd.Stdin, cmd.Stderr = []string{"MYSQL_PWD=" + f.Password("root")}, bytes.NewReader(input), f.T.Output()
		out, err := cmd.Output()
		f.Must(err)
		return out
	}
	held, first := f.sql(f.now, "SELECT @@gtid_executed")[0], f.sql(f.former, "SHOW BINARY LOGS")[0]
	run("mysql", f.now, run("mysqlbinlog", f.former, nil, "--read-from-remote-server", "--to-last-log", "--exclude-gtids", held, first))
}

func (f *failover) checkStrandedKept() {
	f.T.Helper()
	held, err := f.DB.Keys(f.T.Context(), f.former)
	f.Must(err)
	if lost := dbtest.Lacking(held, f.stranded); len(lost) > 0 {
		f.T.Fatalf("%s has lost the writes %v", f.former, lost)
	}
}

// down kills a member, and returns once its pod shows it.
func (s *site) down(name string) (up func()) {
	s.T.Helper()
	up, err := s.node.Down(name, s.Component)
	s.Must(err)
	s.Eventually(name+" to be down", func() error {
		var pod corev1.Pod
		if s.Must(s.Get(name, &pod)); pod.Status.ContainerStatuses[0].State.Waiting == nil {
			return errors.New("its container does not wait")
		}
		return nil
	})
	return up
}

func TestDivergedPrimaryReturns(t *testing.T) {
	each(t, func(s *site) {
		f := diverge(s)
		formerUp := s.down(f.former)
		f.promote()

		// It returns with nobody to tell it that it was replaced.
		nowUp := s.down(f.now)
		formerUp()
		f.awaitRefusal("waits for " + f.now)
		nowUp()
		f.awaitRefusal("holds transactions that " + f.now + " lacks")
		f.checkServed()
		s.awaitStatus("holds transactions that " + f.now + " lacks")

		// It knows, and is alone: first as it runs, and then after a restart of its own.
		nowUp = s.down(f.now)
		f.awaitRefusal("does not promote itself")
		s.down(f.former)()
		f.awaitRefusal("does not promote itself")
		nowUp()
		f.checkServed()
		f.checkStrandedKept()

		// Once its writes are replayed on the primary, it follows by itself.
		f.replayStranded()
		s.Check(f.w, 2)
		s.T.Logf("read back %d acknowledged writes, of which %d were stranded", len(f.w.Acknowledged()), len(f.stranded))
	}, "mysql")
}

func TestDivergedPrimaryIsTakenOfflineAndReturns(t *testing.T) {
	each(t, func(s *site) {
		f := diverge(s)
		claim := apis.ClaimName("data", f.former)
		uid, formerUp := s.ClaimUIDs(s.Database)[claim], s.down(f.former)
		s.AwaitOp(s.Submit("scale-in", s.Database, "--offline-instances", f.former), opsv1alpha1.OpsSucceed)
		f.promote()
		if s.ClaimUIDs(s.Database)[claim] != uid {
			s.T.Fatal("the claim with the stranded writes is gone")
		}

		formerUp()
		op := s.Submit("scale-out", s.Database, "--online-instances", f.former)
		f.awaitRefusal("holds transactions that " + f.now + " lacks")
		nowUp := s.down(f.now)
		f.awaitRefusal("does not promote itself")
		nowUp()
		f.checkServed()
		f.checkStrandedKept()
		if phase := s.Op(op).Status.Phase; phase.Final() {
			s.T.Fatalf("the member has not joined, and the op is %s", phase)
		}

		f.replayStranded()
		s.AwaitOp(op, opsv1alpha1.OpsSucceed)
		s.Check(f.w, 2)
	}, "mysql")
}

func TestPrimaryThatWasCutOffStepsDown(t *testing.T) {
	each(t, func(s *site) {
		f := diverge(s)
		// Kubernetes takes the pods of a node that is cut off for not Ready.
		setReady := func(status corev1.ConditionStatus) {
			s.Kubectl("patch", "pod", f.former, "--subresource", "status", "-p",
				fmt.Sprintf(`{"status": {"conditions": [{"type": "Ready", "status": %q}]}}`, status))
		}
		s.Must(s.node.Signal(f.former, s.Component, syscall.SIGSTOP))
		setReady(corev1.ConditionFalse)
		f.promote()
		s.Must(s.node.Signal(f.former, s.Component, syscall.SIGCONT))
		setReady(corev1.ConditionTrue)
		s.awaitStatus("it has diverged")
		f.awaitRefusal("it has diverged")
		f.checkServed()
		f.checkStrandedKept()
	}, "mysql")
}

func TestDeadMemberGoesOfflineWhileNoneServes(t *testing.T) {
	each(t, func(s *site) {
		w := s.Create(2)
		s.down(s.Pod(1))
		s.down(s.Pod(0))()
		s.Eventually("the primary to wait, with no role", func() error {
			if pods, err := s.Endpoints(s.T.Context()); err == nil || !strings.Contains(s.node.Log(s.Pod(0), s.Component), "waits for "+s.Pod(1)) {
				return fmt.Errorf("it has not said so, or the Service has %v", pods)
			}
			return nil
		})
		s.AwaitOp(s.Submit("scale-in", s.Database, "--offline-instances", s.Pod(1)), opsv1alpha1.OpsSucceed)
		s.Check(w, 1)
	}, "mysql")
}
