package e2e

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

// previousDefinitions returns the definitions that came with the previous program, which an upgrade leaves in place.
func previousDefinitions(t *testing.T, program string) fs.FS {
	folder := cmp.Or(os.Getenv("OPSLOG_PREVIOUS_DEFINITIONS"), filepath.Join(filepath.Dir(program), "..", "deploy", "definitions"))
	if _, err := os.Stat(folder); err != nil {
		t.Fatalf("set OPSLOG_PREVIOUS_DEFINITIONS to that release's deploy/definitions: %v", err)
	}
	return os.DirFS(folder)
}

func TestUpgradeFromThePreviousRelease(t *testing.T) {
	previous := os.Getenv("OPSLOG_PREVIOUS_BIN")
	if previous == "" {
		t.Skip("set OPSLOG_PREVIOUS_BIN to the absolute path of bin/opslog in a checkout of the previous release")
	}
	t.Parallel()
	e, busy, idle := harness.Private(t, sandbox.Options{Audit: true}), harness.Etcd, harness.MySQL
	var err error
	e.Engine, err = e.Sandbox.StartEngine(t.Context(), sandbox.EngineOptions{Binary: previous, Data: e.Data, Args: []string{"--install-crds"}})
	e.Must(err)
	e.Must(e.ApplyFS(t.Context(), previousDefinitions(t, previous)))
	old := func(args ...string) string {
		t.Helper()
		r := e.Run(nil, previous, args...)
		if r.Status != 0 {
			t.Fatalf("the previous opslog %q: %+v", args, r)
		}
		return r.Stdout
	}
	const env = "      env: [{name: ROOT_PASSWORD, value: fixture-password}]\n"
	e.Create(busy, "      replicas: 3\n", "      replicas: 3\n"+env)
	e.Create(idle, "      replicas: 1\n", "      replicas: 1\n"+env)
	e.Create(harness.MongoDB)
	e.Create(harness.Kafka)
	finished := e.AwaitSucceed(e.Submit("restart", idle), "1/1").Name
	old("archive", "--data", e.Data, "--before", "0s")

	t.Log("an op is left halfway")
	leader, mark, generation := e.Leader(busy), e.Node.Mark(), e.Cluster(busy).Generation
	cure := e.Fault(node.Fault{Kind: node.ActionHangs, Name: leader, Action: "switchover"})
	halfway := e.Submit("vscale", busy, "--cpu", "200m", "--memory", "1Gi")
	e.Eventually("the op to be held", func() error {
		if len(e.Journal(mark).Calls("switchover")) == 0 {
			return errors.New("no switchover yet")
		}
		return nil
	})
	files := t.TempDir()
	bundle, backup, checkpoint := filepath.Join(files, "bundle"), filepath.Join(files, "backup.zip"), filepath.Join(files, "checkpoint")
	key := filepath.Join(e.Data, "signing.key")
	old("export", "-A", "--to", bundle)
	old("verify", "--save", checkpoint)
	old("backup", "--data", e.Data, "--to", backup)
	idlePods, claims, head := e.PodUIDs(idle), e.ClaimUIDs(busy), e.Head()
	e.KillEngine()
	cure()

	t.Log("what it wrote opens whole")
	e.Opslog("verify", "--data", e.Data, "--checkpoint", checkpoint)
	e.Opslog("verify", "--from", bundle, "--key", key)
	e.Opslog("timeline", finished, "--from", bundle)
	e.Opslog("why", halfway, "--from", bundle)
	if trail := e.Opslog("audit", "-A", "--from", bundle); !strings.Contains(trail, finished) || !strings.Contains(trail, halfway) {
		t.Errorf("the bundle's trail lacks an op:\n%s", trail)
	}
	restored := t.TempDir()
	tend(e, "restore", "--from", backup, "--data", restored)
	e.Opslog("verify", "--data", restored, "--checkpoint", checkpoint)

	t.Log("the new engine goes on")
	e.StartEngine("--install-crds")
	if now := e.Head(); now <= head {
		t.Errorf("the log ends at record %d, and had %d", now, head)
	}
	e.AwaitSucceed(halfway, "3/3")
	for _, db := range []harness.Database{busy, idle, harness.MongoDB, harness.Kafka} {
		e.AwaitRunning(db)
	}
	e.Settle()
	journal := e.Journal(mark)
	e.Must(sandbox.CheckRoll(journal.Cluster(e.Namespace, busy.Cluster), busy.Pods(3), leader))
	e.Must(sandbox.CheckResources(e.Pods(busy), "200m", "1Gi"))
	equal(t, "edits of the Cluster", e.Cluster(busy).Generation-generation, 1)
	equal(t, "pods changed, each once", sorted(journal.Kind(node.PodDeleted, node.PodResized).Pods()), busy.Pods(3))
	equal(t, "idle pods", e.PodUIDs(idle), idlePods)
	equal(t, "claims", e.ClaimUIDs(busy), claims)
	e.Opslog("verify", "--key", key, "--checkpoint", checkpoint)
	e.Opslog("timeline", finished)

	t.Log("and its pods still take ops")
	e.AwaitSucceed(e.Submit("scale-out", busy, "--replicas", "1"), "1/1")
	if members := e.Node.Members(e.Namespace, busy.Cluster, busy.Component); !slices.Equal(members, busy.Pods(4)) {
		t.Errorf("the members are %v", members)
	}
	e.AwaitSucceed(e.Submit("restart", busy), "4/4")
}
